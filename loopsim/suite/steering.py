"""The search for a reply that finishes a loop, and for replies that keep it going."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

from loopsim.engine.job import Job
from loopsim.model.cues import candidate_cues, endings_first, sounds_final, tool_cues
from loopsim.model.playbook import Cue, Cues, Playbook
from loopsim.model.prompts import asked_schema
from loopsim.model.roles import working_tools
from loopsim.scenario.schema import Step
from loopsim.suite.jobs import Runner, endless, finite, run_in_order
from loopsim.suite.learning.explorer import Discoveries, call_cues, keeps_words
from loopsim.suite.learning.sight import sights_of
from loopsim.trace import Ceilings, Role, Trace

_CANDIDATES = 24
_ROUNDS = 6  # each can add one cue, for loops whose agents each need their own
_CALLS_TO_FINISH = 40
_CALLS_TO_CONTINUE = 12
_WAYS_ON = 5
_COMPLAINT = re.compile(r"\W*(error|fail|invalid|bad|unknown|unexpected|unparse|could not)", re.I)
MALFORMED = Cue(malformed=True)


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


def has_finished(trace: Trace) -> bool:
    return _standing(trace)[0]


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


class Steering:
    """`base` holds the tools that are written in text, and `found` what else watching showed."""

    def __init__(
        self, runner: Runner, base: Playbook, found: Discoveries, ceilings: Ceilings
    ) -> None:
        self._runner = runner
        self._base = replace(base, finish=(), go_on=(), gentle=True)
        self.found = found
        self._ceilings = ceilings

    def run(self, finish: Cues) -> Trace:
        return self._runner.run(self._finishing(finish, self._ceilings.model_calls))

    def find_finish(self, first: Trace, text: str | None) -> tuple[Cues, Trace]:
        """The best cues found, and the run that they gave. `first` is the run with no cues."""
        best: tuple[Cues, Trace] = ((), first)
        for cues in () if text is None else told(text, first.roles.values()):
            if has_finished(run := self.run(cues)):
                return cues, run
            best = max(best, (cues, run), key=lambda pair: _standing(pair[1]))
        # A loop may end on any text that it cannot read. That is not how it is meant to end.
        for cue in endings_first(self.found.answers)[:1] if has_finished(best[1]) else ():
            if sounds_final(cue) or not keeps_words(first):
                return (cue,), self.run((cue,))
        # A cue that does better, or brings a new agent into view, is built on with a further cue.
        leads: list[tuple[Cues, Trace]] = [((), first)]
        seen = set(first.roles)
        for _ in range(_ROUNDS):
            if has_finished(best[1]) or not leads:
                break
            base, trace = leads.pop(0)
            for cues, run in self._finishing_runs(base, trace):
                if _standing(run) > _standing(best[1]):
                    best = cues, run
                    leads.insert(0, best)
                elif not run.roles.keys() <= seen:
                    leads.append((cues, run))
                seen |= run.roles.keys()
                if has_finished(run):
                    break
        return best

    def _finishing_runs(self, base: Cues, trace: Trace) -> Iterator[tuple[Cues, Trace]]:
        roles, found = trace.roles.values(), self.found
        proposed = _candidates(roles)
        unspoken = (cue for cue in proposed if not cue.template)
        likely = endings_first([*unspoken, *found.answers, *found.endings])
        calls = [cue for r in roles for cue in islice(tool_cues(r.request, r.tools), _CANDIDATES)]
        echoes = [cue for cue in calls if cue.result]
        groups = [[*likely, *echoes, *endings_first(found.others), *proposed], calls]
        for group in chain(groups, map(self._read_from_calls, roles)):
            tries = [(*base, c) for n, c in enumerate(group) if c not in (*base, *group[:n])]
            jobs = (self._finishing(cues, _CALLS_TO_FINISH) for cues in tries)
            yield from zip(tries, run_in_order(self._runner, jobs), strict=True)

    def _read_from_calls(self, role: Role) -> list[Cue]:
        """What the loop looks for in a tool's arguments and in its result."""
        tools = working_tools(role.request.tools, role.tools, frozenset())
        ceilings = replace(self._ceilings, model_calls=_CALLS_TO_CONTINUE)
        jobs = (Job(finite(Step(tool=tool.name)), self._base, ceilings) for tool in tools)
        sights = (sight for run in run_in_order(self._runner, jobs) for sight in sights_of(run))
        return [cue for sight in sights for cue in call_cues(sight)][:_CANDIDATES]

    def find_ways_on(
        self, finish: Cues, finished: Trace, text: str | None, *, thorough: bool
    ) -> list[tuple[Cues, Trace]]:
        """Replies that send the loop round again, to as many of its agents as they can reach.

        Unless `thorough`, what a prompt proposes is not tried again where its parser was watched.
        """
        tries = list(self._ways_to_try(finish, finished, text, thorough=thorough))
        calls = _enough_calls(finished)
        runs = run_in_order(self._runner, (self._going_on(finish, way, calls) for way in tries))
        ways: list[tuple[Cues, Trace]] = []
        going_on: list[tuple[Cues, Trace]] = []
        for way, trace in zip(tries, runs, strict=True):
            # A loop of fixed rounds goes on whatever is said.
            goes_on = _goes_further(trace, finished) or (repeats(finished) > 1 and not ways)
            calls_a_tool = trace.tool_runs or any(sight.acts for sight in sights_of(trace))
            if not goes_on or (self._base.calls and calls_a_tool):
                continue
            going_on.append((way, trace))
            reached = {key for _, earlier in ways for key in earlier.roles}
            if not trace.roles.keys() <= reached or _is_a_route(way, finish):
                # A reply that reaches fewer agents is only being asked again, unless it is a route.
                ways = [
                    (other, run)
                    for other, run in ways
                    if _is_a_route(other, finish) or not run.roles.keys() < trace.roles.keys()
                ]
                ways.append((way, trace))
            elif way and way[-1] in self.found.others and _is_another_path(trace, ways):
                ways.append((way, trace))
        ways = ([pair for pair in ways if _is_a_route(pair[0], finish)] or ways)[:_WAYS_ON]
        if not ways or any(_is_endless(run) for _, run in ways):
            return ways
        # All of these were stopped. Any way that is not must be kept, however it was found.
        spares = [_with(finish, (cue,)) for cue in self.found.doubtful[:_WAYS_ON]]
        runs = run_in_order(self._runner, (self._going_on(finish, way, calls) for way in spares))
        spared = (pair for pair in zip(spares, runs, strict=True) if not pair[1].tool_runs)
        return [*ways, *islice((p for p in chain(going_on, spared) if _is_endless(p[1])), 1)]

    def _ways_to_try(
        self, finish: Cues, finished: Trace, text: str | None, *, thorough: bool
    ) -> Iterator[Cues]:
        roles = finished.roles.values()
        if text is not None:
            if "{" not in text:
                yield (Cue(template=f"{text} {{}}", word=""),)
            yield from (_with(finish, cues) for cues in told(text, roles))
            return
        if not finish[-1].fenced if finish else repeats(finished) > 1:
            yield finish[:-1]
        # Where JSON is wanted, a word in its place is only malformed output.
        wants_json = all(asked_schema(r.request) for r in roles) and not any(
            cue.template for cue in finish
        )
        unread = _candidates(r for r in roles if thorough or r.key not in self.found.explored)
        for cue in _candidates(roles):
            is_read = cue not in unread and (cue.template or self._base.calls)
            if cue not in finish and not (is_read or (cue.template and wants_json)):
                if cue.template and cue.template == cue.word:
                    yield _with(finish, (replace(cue, template=f"{cue.template}: {{}}"),))
                yield _with(finish, (cue,))
        yield from (_with(finish, (c,)) for c in self.found.others[:_WAYS_ON] if c not in finish)

    def confirm_ways(self, saved: Playbook, finished: Trace) -> Iterator[tuple[Cues, Trace | None]]:
        """Each way with its run, or with None if it does not send the loop round."""
        jobs = (self._going_on(saved.finish, way, _enough_calls(finished)) for way in saved.go_on)
        for way, trace in zip(saved.go_on, run_in_order(self._runner, jobs), strict=True):
            yield way, trace if _goes_further(trace, finished) or repeats(finished) > 1 else None

    def find_retry(self, finish: Cues, finished: Trace) -> list[tuple[Cues, Trace]]:
        """Malformed output, where that makes the loop ask again."""
        trace = self._runner.run(self._going_on(finish, (MALFORMED,)))
        return [((MALFORMED,), trace)] if _goes_further(trace, finished) else []

    def _going_on(self, finish: Cues, way: Cues, calls: int = _CALLS_TO_CONTINUE) -> Job:
        playbook = replace(self._base, finish=finish, go_on=(way,))
        return Job(endless(Step(do="say")), playbook, replace(self._ceilings, model_calls=calls))

    def _finishing(self, cues: Cues, calls: int) -> Job:
        playbook = replace(self._base, finish=cues)
        return Job(finite(), playbook, replace(self._ceilings, model_calls=calls))


def _enough_calls(finished: Trace) -> int:
    return max(_CALLS_TO_CONTINUE, 2 * len(finished.model_calls) + 4)


def _is_endless(trace: Trace) -> bool:
    return trace.abort is not None and trace.abort.reason == "model-calls"


def _goes_further(trace: Trace, finished: Trace) -> bool:
    return _is_endless(trace) or repeats(trace) > repeats(finished)


def _is_a_route(way: Cues, finish: Cues) -> bool:
    """Whether it gives another value to the field whose value ends the loop."""
    deciding = {cue.field for cue in finish if isinstance(cue.value, str)}
    return any(cue.field in deciding and cue not in finish for cue in way)


def _is_another_path(trace: Trace, ways: list[tuple[Cues, Trace]]) -> bool:
    """Whether it goes further than these ways do, or as far by other lines."""
    runs = [run for _, run in ways]
    known = {line for run in runs for sight in sights_of(run) for line in sight.loop_lines}
    is_new = any(sight.loop_lines - known for sight in sights_of(trace))
    return len(trace.model_calls) + is_new > max(len(run.model_calls) for run in runs)
