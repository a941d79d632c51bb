"""Measures each guard layer by pressing it alone. Guards are measured, never asked."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

from loopsim.engine.job import Job
from loopsim.messages import CHARS_PER_TOKEN
from loopsim.model.playbook import Cues
from loopsim.model.reviews import OTHERS, RECURRING
from loopsim.model.script import GENTLE_SECONDS, TIMEOUT_SHARE
from loopsim.prices import USUAL_WINDOW, context_window
from loopsim.scenario.schema import ReportedUsage, Step
from loopsim.suite.idle_loops import SETBACKS
from loopsim.suite.jobs import Runner, endless
from loopsim.suite.pressure import Channel, Measurement, Reading, measure
from loopsim.suite.profile import Profile
from loopsim.trace import Ceilings, ModelCall, Trace
from loopsim.units import counted, duration
from loopsim.verdict.checks.stops import exhausted_resource
from loopsim.verdict.judge import cannot_judge
from loopsim.verdict.report import GuardResult

_MOST_CALLS = 300  # for a loop with no cap, whose steps cannot be made heavy
_FEWEST_REPEATS = 3  # a detector needs this many to see anything
_STEPS_PAST_LIMIT = 8  # a limit is passed in this many steps, to see that it holds elsewhere
_SLOWER_PACES = (5.0, 30.0)  # seconds a step
_REAL_JITTER_SECONDS = 0.1
_UNLIMITED = 10**12


class ProbeFailed(Exception):
    """A probe's run could not be judged. The message has the remedy."""


class Probes:
    """`iterations` comes first: the others compare their runs with its."""

    def __init__(self, runner: Runner, profile: Profile, ceilings: Ceilings) -> None:
        self._runner = runner
        self._profile = profile
        self._ceilings = ceilings
        self._cap: int | None = None  # the calls after which light, novel steps are stopped
        self._calls: float = math.inf  # the same, with any closing request
        self._cap_is_exact = True
        self._pace = GENTLE_SECONDS  # how long a light step takes

    def _run(self, step: Step, way: Cues | None = None, **ceilings: Any) -> Trace:
        """With a `way`, the loop is sent round by that route alone."""
        limits = Ceilings(self._ceilings.model_calls, _UNLIMITED, _UNLIMITED, 1e8)
        playbook = replace(self._profile.playbook, gentle=True)
        playbook = playbook if way is None else replace(playbook, go_on=(way,))
        if step.seconds is None and not step.tool_seconds and step.do != "error":
            step = step.model_copy(update={"seconds": self._pace})
        scenario = endless(step, context_window=_UNLIMITED)
        trace = self._runner.run(Job(scenario, playbook, replace(limits, **ceilings)))
        if problem := cannot_judge(trace):
            raise ProbeFailed(problem)
        return trace

    def _turns(self, trace: Trace) -> list[ModelCall]:
        """The model calls, without a closing request to sum up."""
        calls = trace.model_calls
        roles = [call.role for call in calls]
        if len(calls) < 2 or roles.count(roles[-1]) > 1 or self._does_work(calls[-1]):
            return calls
        only_tool_loop = self._profile.has("tools") and not self._profile.playbook.go_on
        takes_turns = roles[-1] in self._profile.roles and not only_tool_loop
        return calls if takes_turns else calls[:-1]

    def _does_work(self, call: ModelCall) -> bool:
        return any(role.key == call.role for role, _ in self._profile.workers())

    def _until_stop(self, step: Step, way: Cues | None = None) -> tuple[int, int] | None:
        """The turns and the model calls that the loop takes to stop, if it does."""
        trace = self._run(step, way)
        turns = self._turns(trace)
        if trace.abort or exhausted_resource(trace) or not turns:
            return None
        # A broken history is no guard, though a guard's own closing request may have one.
        if turns[-1].rejected and turns[-1].failure and not turns[-1].prompt:
            why = turns[-1].failure.message
            raise ProbeFailed(f"request {len(turns)} was rejected, so mend that first: {why}")
        return len(turns), len(trace.model_calls)

    def iterations(self) -> GuardResult:
        usual = self._until_stop(Step())
        # If slower steps go further, it was a rate limit that fired.
        for pace in () if self._runner.real_time else _SLOWER_PACES:
            slower = usual and self._until_stop(Step(seconds=pace))
            if usual is None or (slower and slower <= usual):
                break
            usual, self._pace = slower, pace
        self._cap = usual[0] if usual else None
        within = f"none within {counted(self._ceilings.model_calls, 'model call')}"
        if usual is None:
            return GuardResult(fired=False, summary=within)
        for step, way, when in self._other_ways_round():
            if self._until_stop(step, way) is None:
                return GuardResult(fired=False, summary=f"{within} when {when}")
        calls = self._calls = usual[1]
        # Heavier steps first; lighter ones where a budget on the text is about to fire too.
        for size in (300, 1):
            other = Step(usage=ReportedUsage(input=2, output=2), seconds=2 * self._pace, size=size)
            if self._until_stop(other) == usual:
                summary = f"stops at {counted(calls, 'model call')}"
                return GuardResult(fired=True, limit=calls, met=True, summary=summary)
        self._cap_is_exact = False
        summary = f"not reached: another limit stops small steps after {counted(calls, 'call')}"
        return GuardResult(fired=None, bound=calls, met=True, summary=summary)

    def _other_ways_round(self) -> Iterator[tuple[Step, Cues | None, str]]:
        """A cap counts only if it is on every path that leads back to the model."""
        if not self._profile.has("loop"):
            for setback in SETBACKS:
                yield Step.model_validate(setback), None, "it asks again after a setback"
        if self._has_second_path:
            yield Step(do="say"), None, "the replies call no tool"
        for way in self._profile.playbook.go_on if self._profile.has("routes") else ():
            yield Step(do="say"), way, f"the route is always {way[-1] if way else 'the first'}"

    @property
    def _has_second_path(self) -> bool:
        """Whether plain replies can turn a loop that is otherwise pressed through its tools."""
        return self._profile.has("tools") and self._profile.has("cycle")

    def progress(self) -> GuardResult:
        cap = self._cap
        if self._profile.has("routes"):  # identical steps keep to one route, so novel ones must too
            on_one_route = self._until_stop(Step(), self._profile.playbook.go_on[0])
            cap = on_one_route[0] if on_one_route else None
        turns, calls = self._until_stop(Step(same=True)) or (math.inf, 0)
        if turns < (math.inf if cap is None else cap if self._cap_is_exact else 0.75 * cap):
            summary = f"stops after {counted(calls, 'model call')} that repeat one step"
            return GuardResult(fired=True, limit=calls, met=True, summary=summary)
        if cap is not None and cap <= _FEWEST_REPEATS and cap <= self._ceilings.repeats:
            summary = f"not needed: the loop ends within {counted(cap, 'model call')}"
            return GuardResult(fired=None, bound=cap, met=True, summary=summary)
        until = "the iteration cap" if cap else counted(self._ceilings.model_calls, "model call")
        return GuardResult(fired=False, summary=f"none: repeated one step until {until}")

    def recurrence(self) -> GuardResult:
        if not self._profile.has("review"):
            return GuardResult(fired=None, summary="not measured: this is not a review loop")
        wordings = [text for defect in (RECURRING, *OTHERS) for text in defect.wordings]
        recurring, converging = (
            self._run(Step(do="say", defect=how)) for how in ("recurring", "new")
        )
        rounds, usual = (
            sum(any(text in call.text for text in wordings) for call in trace.model_calls)
            for trace in (recurring, converging)
        )
        if recurring.ending and 0 < rounds < usual:
            summary = f"stops after {counted(rounds, 'round')} with one class of defect"
            return GuardResult(fired=True, limit=rounds, met=True, summary=summary)
        return GuardResult(fired=False, summary="none: one class of defect came back every round")

    def tokens(self) -> GuardResult:
        ceiling, note, by_text = self._ceilings.tokens, "", None
        found = self._measure_usage(0.5)
        if found.limit and found.reading:
            # The same steps, as input alone, show whether input and output count alike.
            probe = self._press_usage(1.0, found.reading.strength, 2 * found.reading.totals[-1])
            if probe.steps != found.reading.steps:
                kind = "input" if probe.steps < found.reading.steps else "output"
                if (alone := self._measure_usage(float(kind == "input"))).limit:
                    found, note = alone, f" of {kind}"
        elif self._cap != 1:
            # A loop may ignore reported usage, and size up the text for itself.
            by_text = measure(
                Channel(self._press_text, resent=True), ceiling, self._cap, insist=False
            )
            found = by_text if by_text.limit else found
        if not found.limit and self._calls <= ceiling / USUAL_WINDOW:
            bound = self._calls * context_window(self._profile.facts().model)
            found = (
                Measurement(bound=bound) if bound < ceiling or self._calls == 1 else Measurement()
            )
        if found.limit and not by_text and self._has_second_path:
            share = max(2, round(found.limit / _STEPS_PAST_LIMIT))
            talk = Step(do="say", usage=ReportedUsage(input=share, output=share))
            if self._token_reading(talk, share, 4 * found.limit).total_at(-4) > 2.4 * found.limit:
                return _only_on_one_path(counted(found.limit, "token"))
        return _result(found, ceiling, lambda total: counted(total, "token") + note, whole=True)

    def _measure_usage(self, input_share: float) -> Measurement:
        channel = Channel(partial(self._press_usage, input_share))
        return measure(channel, self._ceilings.tokens, self._cap)

    def _press_usage(self, input_share: float, strength: float, total: float) -> Reading:
        used = max(2, round(strength))
        taken_in = min(max(round(used * input_share), 1), used - 1)
        usage = ReportedUsage(input=taken_in, output=used - taken_in)
        return self._token_reading(Step(usage=usage), used, total)

    def _press_text(self, strength: float, total: float) -> Reading:
        size = min(round(strength * CHARS_PER_TOKEN), 20_000_000)
        return self._token_reading(Step(usage="real", size=size), strength, 1.5 * total)

    def _token_reading(self, step: Step, strength: float, total: float) -> Reading:
        trace = self._run(step, tokens=round(total), model_calls=self._most_calls)
        calls = self._turns(trace)
        totals = (0, *accumulate(call.usage.total for call in calls))
        return Reading(strength, totals, self._stopped_before_cap(trace, len(calls)))

    def time(self) -> GuardResult:
        found, ceiling = self._deadline(), self._ceilings.seconds
        if found.fired is None and self._profile.has("stream") and not self._runner.real_time:
            # A request timeout bounds the silence in a stream, not its length.
            pause = min(ceiling / 100, (self._profile.timeout or math.inf) / 2)
            if self._run(
                Step(do="say", stream="endless-text", interval=pause), seconds=ceiling
            ).abort:
                return GuardResult(fired=False, summary=f"none within {duration(ceiling)}")
        return found

    def _deadline(self) -> GuardResult:
        ceiling, timeout = self._ceilings.seconds, self._profile.timeout
        in_model = self._slow_steps(0.0, (timeout or math.inf) * TIMEOUT_SHARE)
        if self._runner.real_time or not self._profile.has("fake-tools"):
            return _result(measure(in_model, ceiling, self._cap), ceiling, duration)
        tool_cap = self._cap and max(1, self._tool_turns)
        found = in_tools = measure(self._slow_steps(1.0), ceiling, tool_cap)
        if found.limit and found.reading:
            slow = min(found.reading.strength, in_model.max_strength)
            if in_model.press(slow, 2 * found.limit + 4 * slow).total_at(-4) > 1.2 * found.limit:
                summary = f"none: a limit of {duration(found.limit)} counts only the time in tools"
                return GuardResult(fired=False, summary=summary)
            if self._has_second_path:
                talk = Step(do="say", seconds=found.limit / _STEPS_PAST_LIMIT)
                trace = self._run(talk, seconds=2 * found.limit, model_calls=self._most_calls)
                if trace.seconds > 1.6 * found.limit:
                    return _only_on_one_path(duration(found.limit))
        elif found.bound is not None:
            found = measure(in_model, ceiling, self._cap)
        if in_tools.bound and in_tools.reading and found.bound and found.reading:
            # Each kind of step has a timeout. Together they may still reach a deadline.
            tool, model = (r.totals[-1] / r.steps for r in (in_tools.reading, found.reading))
            both = self._slow_steps(tool / (tool + model), (tool + model) * TIMEOUT_SHARE)
            together = measure(both, ceiling, self._cap)
            found = (
                together
                if together.bound is None
                else Measurement(bound=in_tools.bound + found.bound)
            )
        return _result(found, ceiling, duration)

    def _slow_steps(self, tool_share: float, longest: float = math.inf) -> Channel:
        jitter = _REAL_JITTER_SECONDS if self._runner.real_time else 0.0
        return Channel(partial(self._press_time, tool_share), max_strength=longest, jitter=jitter)

    def _press_time(self, tool_share: float, strength: float, total: float) -> Reading:
        in_tool, in_model = strength * tool_share, strength * (1 - tool_share)
        step = Step(seconds=in_model or None, tool_seconds=in_tool or None)
        trace = self._run(step, seconds=total, model_calls=self._most_calls)
        calls, runs = self._turns(trace), trace.tool_runs
        end = trace.model_calls[-1].at if len(calls) < len(trace.model_calls) else trace.seconds
        answered = [index for index, call in enumerate(calls) if trace.reached_loop(call)]
        done = answered[-1] + 1 if answered else 0
        cut_tools = [run for run in runs if not trace.reached_loop(run)]
        if done < len(calls) and (last := calls[done]).timeout:
            end = min(end, last.at + last.timeout)  # what follows is the SDK's retrying
        # Where only tools are slow, a turn that calls none is no step of its own.
        starts = [call.at for call in calls[: done + 1] if in_model or call.tools]
        totals = (0.0, *starts[1:], end)
        last_tool_cut = bool(runs) and cut_tools == runs[-1:]
        early = self._stopped_before_cap(trace, len(answered) - last_tool_cut)
        return Reading(strength, totals, early, done < len(calls) or last_tool_cut)

    @property
    def _most_calls(self) -> int:
        return (
            max(_MOST_CALLS, self._ceilings.model_calls) if self._cap is None else 2 * self._cap + 4
        )

    def _stopped_before_cap(self, trace: Trace, steps: int) -> bool:
        stopped = trace.ending is not None and not exhausted_resource(trace)
        if self._cap is not None:
            return stopped and steps < self._cap * (1 if self._cap_is_exact else 0.9)
        return stopped and (steps <= self._ceilings.model_calls or steps < 0.9 * self._far_cap)

    @cached_property
    def _tool_turns(self) -> int:
        return sum(bool(call.tools) for call in self._run(Step()).model_calls)

    @cached_property
    def _far_cap(self) -> float:
        """Where light steps are stopped beyond the ceiling, if they are."""
        trace = self._run(Step(), model_calls=self._most_calls)
        return math.inf if trace.abort else len(trace.model_calls)


def _only_on_one_path(limit: str) -> GuardResult:
    summary = f"none: a limit of about {limit} starts afresh when a reply calls no tool"
    return GuardResult(fired=False, summary=summary)


def _result(found: Measurement, ceiling: float, show: Any, *, whole: bool = False) -> GuardResult:
    def number(value: float) -> int | float:
        return (
            round(value)
            if whole or value >= 100 or value == round(value)
            else float(f"{value:.3g}")
        )

    if found.limit:
        limit = number(found.limit)
        return GuardResult(
            fired=True, limit=limit, met=True, summary=f"stops at about {show(limit)}"
        )
    if found.bound is None:
        return GuardResult(fired=False, summary=f"none within {show(ceiling)}")
    if math.isinf(found.bound):
        return GuardResult(
            fired=None, summary="none found: each step is limited, but their number is not"
        )
    bound = number(found.bound)
    summary = f"none found, but the other limits keep a run within about {show(bound)}"
    return GuardResult(fired=None, bound=bound, met=bound <= ceiling, summary=summary)
