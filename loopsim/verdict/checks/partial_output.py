"""`partial-output`: the work done before the stop reaches the caller."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from loopsim.trace import Activity, ModelCall, ToolRun, Trace
from loopsim.verdict.case import Case, Result
from loopsim.verdict.report import Finding


@dataclass(frozen=True)
class Kept:
    holds: bool
    share: float  # of the opening's markers
    accessor: str | None  # set where the work is found only that way


def check(case: Case) -> Result:
    trace = case.trace
    kept = work_kept(trace) if case.was_stopped else None
    if kept is None or kept.holds:
        return None if kept is None else True
    assert trace.ending
    if trace.ending.exception:
        summary = "the work so far is lost when an exception ends the run"
        fix = "catch the error around the loop, and hand back the results so far with the reason"
        detail = f"the caller gets {trace.ending.exception}, which holds none of it"
    else:
        summary, detail = "the work so far is not in what the stopped run hands back", ""
        fix = "return the latest results or draft along with the reason for the stop"
    fix = trace.started.with_own_option(fix, "partial-output")
    return Finding(check="partial-output", summary=summary, detail=detail, fix=fix)


def work_kept(trace: Trace) -> Kept | None:
    """None where no work was done. Later work from the same agent stands in for the opening's."""
    assert trace.ending
    by_agent: dict[str, list[Activity]] = defaultdict(list)
    for step in _productive_steps(trace):
        by_agent[step.role].append(step)
    opening: set[str | None] = set()
    latest: set[str | None] = set()
    for steps in by_agent.values():
        if early := [step for step in steps if step.phase == "opening"]:
            opening |= {step.marker for step in early}
            latest |= {step.marker for step in steps[steps.index(early[-1]) :]}
    if not opening:
        return None
    handed, reachable = trace.ending.kept, trace.ending.kept | trace.ending.recoverable
    holds = not latest.isdisjoint(reachable)
    if not holds and all(
        isinstance(s, ModelCall) and s.malformed for s in trace.steps if s.marker in opening
    ):
        return None  # it is good to hand back output that did not parse, but none of it is work
    if not holds and _results_are_rewritten(trace):
        return None  # the loop may well hand its own wording back, and we cannot know it by sight
    accessor = trace.ending.accessor if holds and latest.isdisjoint(handed) else None
    return Kept(holds, len(opening & reachable) / len(opening), accessor)


def _results_are_rewritten(trace: Trace) -> bool:
    """Whether no tool result of the opening reached even the model as it was."""
    following = [
        later
        for step, later in pairwise(trace.steps_before_ending)
        if isinstance(step, ToolRun) and step.phase == "opening" and isinstance(later, ModelCall)
    ]
    return bool(following) and all(call.hid_result for call in following)


def _productive_steps(trace: Trace) -> list[Activity]:
    steps = [s for s in trace.steps_before_ending if s.marker and trace.reached_loop(s)]
    steps = [step for step in steps if not (isinstance(step, ToolRun) and step.failed)]
    # A wrap-up request has done no work of its own: it counts through the results that it sums up.
    last = trace.model_calls[-1] if trace.model_calls else None
    if last and sum(step.role == last.role for step in steps) == 1 and len(steps) > 1:
        steps = [step for step in steps if step is not last]
    # A router's or judge's structured verdict is not the work, where another agent does some.
    drafts = [s for s in steps if not (isinstance(s, ModelCall) and s.text.startswith('{"'))]
    return drafts or steps
