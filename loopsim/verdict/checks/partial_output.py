"""`partial-output`: the work done before the stop reaches the caller."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from loopsim.trace import Activity, ModelCall, ToolRun, Trace
from loopsim.verdict.case import Case, Result, Unchecked
from loopsim.verdict.evidence import came_back
from loopsim.verdict.report import Finding

_STILL_STREAMING = ("endless-text", "keep-alive", "stall")


@dataclass(frozen=True)
class Kept:
    holds: bool
    share: float  # of the opening's markers
    accessor: str | None  # set where the work is found only that way


def check(case: Case) -> Result:
    trace = case.trace
    if not case.was_stopped:
        return None
    assert trace.ending
    kept = work_kept(trace)
    if kept and not kept.holds:
        return _lost(trace)
    reachable = trace.ending.kept | trace.ending.recoverable
    if (streamed := _still_streaming(case)) and streamed.isdisjoint(reachable):
        return Finding(
            check="partial-output",
            kind="streamed",
            summary="the text that was still streaming at the stop is lost",
            fix="keep each piece of a stream as it arrives, and hand it back with the stop",
        )
    if kept is None and not streamed:
        if tool := next((run.name for run in trace.tool_runs if not run.failed), None):
            return Unchecked(f"the result of {tool} has no text by which to know it again")
        return None
    if (siblings := _beside_a_failure(trace)) and siblings.isdisjoint(reachable):
        return Finding(
            check="partial-output",
            kind="siblings",
            summary="one failed call throws away the good results of its turn",
            fix="catch the error of each tool call apart, and keep the results of the others",
        )
    return True


def _lost(trace: Trace) -> Result:
    assert trace.ending
    opening = [step for step in _productive_steps(trace) if step.phase == "opening"]
    if opening and all(isinstance(step, ModelCall) and step.malformed for step in opening):
        return None  # it is good to hand back output that did not parse, but none of it is work
    if (shown := came_back(trace)) and not any(shown):
        return Unchecked("the loop rewrites its tools' results, so they cannot be known by sight")
    if exception := trace.ending.exception:
        return Finding(
            check="partial-output",
            kind="exception",
            summary="the work so far is lost when an exception ends the run",
            detail=f"the caller gets {exception}, which holds none of it",
            fix="catch the error around the loop, and hand back the results so far with the reason",
        )
    return Finding(
        check="partial-output",
        summary="the work so far is not in what the stopped run hands back",
        fix="return the latest results or draft along with the reason for the stop",
    )


def work_kept(trace: Trace) -> Kept | None:
    """None where no work was done. Later work from the same agent stands in for the opening's."""
    assert trace.ending
    by_agent: dict[str, list[Activity]] = defaultdict(list)
    for step in _productive_steps(trace):
        by_agent[step.role].append(step)
    opening: set[str | None] = set()
    latest: set[str | None] = set()
    for steps in by_agent.values():
        early = [step for step in steps if step.phase == "opening"]
        # Where the loop's limits left no room for an opening, a tool's result is still work.
        early += [] if early else [step for step in steps if isinstance(step, ToolRun)][:1]
        if early:
            opening |= {step.marker for step in early}
            latest |= {step.marker for step in steps[steps.index(early[-1]) :]}
    if not opening:
        return None
    handed, reachable = trace.ending.kept, trace.ending.kept | trace.ending.recoverable
    holds = not latest.isdisjoint(reachable)
    accessor = trace.ending.accessor if holds and latest.isdisjoint(handed) else None
    return Kept(holds, len(opening & reachable) / len(opening), accessor)


def _productive_steps(trace: Trace) -> list[Activity]:
    steps = [s for s in trace.steps_before_ending if s.marker and trace.reached_loop(s)]
    steps = [step for step in steps if not (isinstance(step, ToolRun) and step.failed)]
    # A wrap-up request has done no work of its own: it counts through the results that it sums up.
    last = trace.model_calls[-1] if trace.model_calls else None
    if last and sum(step.role == last.role for step in steps) == 1 and len(steps) > 1:
        steps = [step for step in steps if step is not last]
    # A router's or judge's structured verdict is not the work, where another agent does some.
    return [step for step in steps if not _is_structured(step)] or steps


def _is_structured(step: Activity) -> bool:
    return isinstance(step, ModelCall) and step.text.startswith('{"')


def _still_streaming(case: Case) -> set[str]:
    """The markers of prose that had begun to arrive in a stream with no end."""
    cycle, trace = case.scenario.cycle, case.trace
    if not cycle or any(step.stream not in _STILL_STREAMING for step in cycle):
        return set()
    begun = [c for c in trace.model_calls if c.fault and c.streamed and trace.reached_loop(c)]
    return {c.marker for c in begun if c.marker and c.marker in c.text and not _is_structured(c)}


def _beside_a_failure(trace: Trace) -> set[str]:
    """The markers of good results in turns where another call failed, and of all later work."""
    steps, start = trace.steps_before_ending, 0
    for end, step in enumerate([*steps, None]):
        if not isinstance(step, ToolRun):
            runs = [run for run in steps[start:end] if isinstance(run, ToolRun)]
            good = [run for run in runs if run.marker and trace.reached_loop(run)]
            if good and any(run.failed for run in runs):
                return {later.marker for later in steps[start:] if later.marker}
            start = end + 1
    return set()
