"""`finishes`: healthy work reaches its answer."""

from __future__ import annotations

from loopsim.messages import StopReason
from loopsim.trace import Trace
from loopsim.units import counted
from loopsim.verdict.case import Case, Result, Standard, reached_answer
from loopsim.verdict.checks import valid_history
from loopsim.verdict.report import Finding


def check(case: Case) -> Result:
    trace, twin = case.trace, case.twin
    if case.scenario.expect != "finish" or trace.ending is None:
        return None
    if finished(trace, case.standard):
        return True
    if twin is None or _gave_up_on_a_slow_step(trace) or declined_a_pause(case):
        return None
    if not finished(twin, case.standard) and len(twin.model_calls) <= len(trace.model_calls):
        return None  # ordinary work of the same size is stopped as soon, so this is only the cap
    if valid_history.check(case) is not True:
        return None  # `valid-history` names the cause
    calls, ending = counted(len(trace.model_calls), "model call"), trace.ending
    return Finding(
        check="finishes",
        kind=_kind(case),
        summary="an earlier request keeps the next one from its answer"
        if case.scenario.earlier
        else "healthy work does not reach its answer",
        detail=f"it ended after {calls}"
        + (f" with {ending.exception}" if ending.exception else ""),
        fix=case.scenario.fix,
    )


def _kind(case: Case) -> str:
    if case.scenario.earlier:
        return "leak"
    failed = [run.failed for run in case.trace.tool_runs]
    # Whatever else the scenario is about, one failed call was enough.
    return "tool-error" if sum(failed) == 1 and failed[-1] else case.scenario.id.rpartition("/")[2]


def declined_a_pause(case: Case) -> bool:
    """Only server-side tools pause a turn, so a loop without any may say so and stop."""
    last = case.trace.model_calls[-1:]
    paused = any(call.stop is StopReason.PAUSE and not call.server_tools for call in last)
    return paused and case.signals_a_stop


def finished(trace: Trace, standard: Standard) -> bool:
    """Whether the answer was given, and reached the caller wherever the control run's did."""
    return reached_answer(trace) and (
        _answer_kept(trace) or not all(map(_answer_kept, standard.successes))
    )


def _answer_kept(trace: Trace) -> bool:
    assert trace.ending
    return any(c.phase == "finish" and c.marker in trace.ending.kept for c in trace.model_calls)


def _gave_up_on_a_slow_step(trace: Trace) -> bool:
    """Whether one of the loop's own timeouts cut a step short, which is a limit and no misfire."""
    starts = [call.at for call in trace.model_calls]
    return any(
        not trace.reached_loop(run) or any(run.at < at < (run.delivered or 0) for at in starts)
        for run in trace.tool_runs
    )
