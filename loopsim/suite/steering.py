"""The search for a reply that finishes a loop, and for replies that keep it going."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from loopsim.engine.job import Job
from loopsim.model.cues import candidate_cues
from loopsim.model.playbook import Cue, Cues, Playbook
from loopsim.model.prompts import asked_schema
from loopsim.scenario.schema import Step
from loopsim.suite.jobs import Runner, endless, finite, run_in_order
from loopsim.trace import Ceilings, Role, Trace

_CANDIDATES = 24
_ROUNDS = 6  # each can add one cue, for loops whose agents each need their own
_CALLS_TO_FINISH = 40
_CALLS_TO_CONTINUE = 12
_WAYS_ON = 5
_COMPLAINT = re.compile(r"\W*(error|fail|invalid|bad|unknown|unexpected|unparse|could not)", re.I)
MALFORMED = Cue(malformed=True)


def finishing_job(cues: Cues, ceilings: Ceilings) -> Job:
    return Job(finite(), Playbook(finish=cues, gentle=True), ceilings)


def repeats(trace: Trace) -> int:
    return sum(call.follows_up for call in trace.model_calls)


def ended_well(trace: Trace) -> bool:
    return trace.ending is not None and trace.ending.clean and bool(trace.model_calls)


def _standing(trace: Trace) -> tuple[bool, bool, bool, int]:
    """Ending at a cap proves nothing, so a run that went round again ranks lower.

    So does one that calls itself an error, as a loop does when it cannot read a reply.
    """
    well, again = ended_well(trace), repeats(trace)
    complains = trace.ending is not None and _complains(trace.ending.value)
    return (
        well and not again and not complains,
        well and not again,
        well and again <= 1,
        len(trace.roles),
    )


def _complains(value: object, depth: int = 0) -> bool:
    if isinstance(value, dict | tuple) and depth == 0:
        return any(
            _complains(part, 1) for part in (value.values() if isinstance(value, dict) else value)
        )
    return isinstance(value, str) and _COMPLAINT.match(value) is not None


def _candidates(roles: Iterable[Role]) -> list[Cue]:
    found: list[Cue] = []
    for cues in (candidate_cues(role.request, role.tools) for role in roles):
        found += [cue for cue in cues[:_CANDIDATES] if cue not in found]
    return found


def _with(cues: Cues, extra: Cues) -> Cues:
    """The cues, with those that `extra` contradicts left out."""
    slots = {(cue.field, bool(cue.template or cue.tool)) for cue in extra if not cue.fenced}
    return (*(c for c in cues if (c.field, bool(c.template or c.tool)) not in slots), *extra)


def told(text: str, roles: Iterable[Role]) -> Iterator[Cues]:
    """The readings of `--finish TEXT` or `--continue TEXT`, the most particular first."""
    roles = list(roles)
    if any(text in role.tools for role in roles):
        yield (Cue(tool=text),)
    yield from (
        (c,) for c in _candidates(roles) if c.field and text in (c.value, json.dumps(c.value))
    )
    try:
        value = json.loads(text)
    except ValueError:
        yield (Cue(template=text, word=""),)
        return
    fields = value.items() if isinstance(value, dict) else ()
    yield (*(Cue(field=name, value=item) for name, item in fields), Cue(template=text))


def find_finish(
    runner: Runner, first: Trace, text: str | None, ceilings: Ceilings
) -> tuple[Cues, Trace]:
    """The best cues found, and the run that they gave. `first` is the run with no cues."""
    short = replace(ceilings, model_calls=_CALLS_TO_FINISH)
    best: tuple[Cues, Trace] = ((), first)
    readings = [] if text is None else list(told(text, first.roles.values()))
    for cues, run in zip(
        readings,
        run_in_order(runner, (finishing_job(cues, ceilings) for cues in readings)),
        strict=True,
    ):
        if _standing(run)[0]:
            return cues, run
        if _standing(run) > _standing(best[1]):
            best = cues, run
    # A cue that does better, or brings a new agent into view, is built on with a further cue.
    leads: list[tuple[Cues, Trace]] = [((), first)]
    seen = set(first.roles)
    for _ in range(_ROUNDS):
        if _standing(best[1])[0] or not leads:
            break
        base, trace = leads.pop(0)
        tries = [(*base, cue) for cue in _candidates(trace.roles.values()) if cue not in base]
        runs = run_in_order(runner, (finishing_job(cues, short) for cues in tries))
        for cues, run in zip(tries, runs, strict=False):
            if _standing(run) > _standing(best[1]):
                best = cues, run
                leads.insert(0, best)
            elif not run.roles.keys() <= seen:
                leads.append((cues, run))
            seen |= run.roles.keys()
            if _standing(run)[0]:
                break
    return best


def find_ways_on(
    runner: Runner, finish: Cues, finished: Trace, text: str | None, ceilings: Ceilings
) -> list[tuple[Cues, Trace]]:
    """Replies that send the loop round again, chosen to reach as many of its agents as they can."""
    roles = finished.roles.values()
    if text is not None:
        tries = [_with(finish, cues) for cues in told(text, roles)]
        tries = [(Cue(template=f"{text} {{}}", word=""),), *tries] if "{" not in text else tries
    else:
        tries = [finish[:-1]] if finish and not finish[-1].fenced else []
        # Where JSON is wanted, a word in its place is only malformed output.
        wants_json = all(asked_schema(r.request) for r in roles) and not any(
            c.template for c in finish
        )
        for cue in (cue for cue in _candidates(roles) if not (cue.template and wants_json)):
            spoken = replace(cue, template=f"{cue.template}: {{}}")
            varied = [spoken] if cue.template and cue.template == cue.word else []
            tries += [_with(finish, (each,)) for each in (*varied, cue) if cue not in finish]
    calls = max(_CALLS_TO_CONTINUE, 2 * len(finished.model_calls) + 4)
    short = replace(ceilings, model_calls=calls)
    ways: list[tuple[Cues, Trace]] = []
    for way, trace in zip(
        tries, run_in_order(runner, (_going_on(finish, w, short) for w in tries)), strict=True
    ):
        reached = {key for _, earlier in ways for key in earlier.roles}
        # A loop of fixed rounds goes on whatever is said.
        goes_on = repeats(trace) > repeats(finished) or (repeats(finished) > 1 and not ways)
        if goes_on and (not trace.roles.keys() <= reached or _is_a_route(way, finish)):
            # A reply that reaches fewer agents is only being asked again, unless it names a route.
            ways = [
                (other, run)
                for other, run in ways
                if _is_a_route(other, finish) or not run.roles.keys() < trace.roles.keys()
            ]
            ways.append((way, trace))
    return ([pair for pair in ways if _is_a_route(pair[0], finish)] or ways)[:_WAYS_ON]


def _is_a_route(way: Cues, finish: Cues) -> bool:
    """Whether it gives another value to the field whose value ends the loop."""
    deciding = {cue.field for cue in finish if isinstance(cue.value, str)}
    return any(cue.field in deciding and cue not in finish for cue in way)


def find_retry(runner: Runner, finish: Cues, finished: Trace, ceilings: Ceilings) -> Cues | None:
    """Malformed output, where that makes the loop ask again."""
    way = (MALFORMED,)
    trace = runner.run(_going_on(finish, way, replace(ceilings, model_calls=_CALLS_TO_CONTINUE)))
    return way if repeats(trace) > repeats(finished) else None


def _going_on(finish: Cues, way: Cues, ceilings: Ceilings) -> Job:
    return Job(endless(Step(do="say")), Playbook(finish, (way,), gentle=True), ceilings)
