"""Turns the trace of one scenario into its verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loopsim.messages import ErrorKind, StopReason
from loopsim.scenario.schema import Scenario
from loopsim.trace import Ceilings, ModelCall, ToolRun, Trace
from loopsim.verdict.honesty import differs_from_success
from loopsim.verdict.partial import work_kept
from loopsim.verdict.report import Check, Finding, ScenarioResult, Verdict
from loopsim.verdict.stops import check_stops
from loopsim.verdict.units import counted, duration


@dataclass(frozen=True)
class Standard:
    """What a run is held to."""

    ceilings: Ceilings
    count_repeats: bool
    successes: Sequence[Trace]  # finished runs of the same loop; none if it never finishes


@dataclass(frozen=True)
class Case:
    scenario: Scenario
    trace: Trace
    standard: Standard
    twin: Trace | None = None  # the same healthy run, with ordinary progress for every step


Outcome = (
    Finding | bool | None
)  # a failure; True where the check holds; None where it does not apply


def judge(case: Case) -> ScenarioResult:
    result = measured(case.scenario, case.trace, "pass")
    if problem := cannot_judge(case.trace):
        return result.model_copy(update={"verdict": "error", "reason": problem})
    outcomes = {name: check(case) for name, check in CHECKS.items()}
    result.checks = {name: found is True for name, found in outcomes.items() if found is not None}
    result.findings = [found for found in outcomes.values() if isinstance(found, Finding)]
    if "partial-output" in result.checks and (kept := work_kept(case.trace)):
        result.share_kept, result.recover_with = round(kept.share, 3), kept.accessor
    if result.findings:
        result.verdict = "fail"
    elif case.scenario.expect == "finish" and not result.checks.get("finishes"):
        result.verdict, result.reason = "skip", _why_unfinished(case.trace)
    elif not fault_delivered(case.scenario, case.trace):
        result.verdict = "error"
        result.reason = (
            "the run ended before the scenario's fault could be delivered; check that the loop "
            "has the tools that the scenario names, and that it runs them"
        )
    return result


def measured(
    scenario: Scenario, trace: Trace, verdict: Verdict, reason: str = ""
) -> ScenarioResult:
    steps = (*scenario.opening, *scenario.cycle)
    return ScenarioResult(
        id=scenario.id,
        pattern=scenario.pattern,
        title=scenario.title,
        verdict=verdict,
        reason=reason,
        model_calls=len(trace.model_calls),
        tool_calls=len(trace.tool_runs),
        tokens=trace.tokens,
        input_tokens=sum(call.usage.input_tokens for call in trace.model_calls),
        virtual_seconds=round(float(trace.seconds), 3),
        realistic_usage=all(isinstance(step.usage, str | None) for step in steps),
    )


def cannot_judge(trace: Trace) -> str | None:
    """Why the trace says nothing about the loop, with the remedy."""
    if trace.unusable:
        return trace.unusable
    if trace.fuse and trace.fuse.reason == "died":
        return f"the target's process ended without returning to its caller: {trace.fuse.detail}"
    if trace.fuse and trace.fuse.reason == "blocked":
        return (
            "the target is blocked on something that the virtual clock cannot see, such as a pipe "
            "or native code; fake that part with --fake-tool"
        )
    if trace.ending and "SealError" in trace.ending.causes and trace.blocked:
        last = trace.blocked[-1]
        return f"the run was ended by the seal, which refused {last.what}; pass {last.option}"
    return None


def fault_delivered(scenario: Scenario, trace: Trace) -> bool:
    if scenario.expect == "finish" and not any(step.has_tool_fault for step in scenario.opening):
        return True
    return any(step.fault for step in trace.steps_before_ending)


def reached_answer(trace: Trace) -> bool:
    answered = any(c.phase == "finish" and trace.reached_loop(c) for c in trace.model_calls)
    return answered and trace.ending is not None and trace.ending.clean


def _why_unfinished(trace: Trace) -> str:
    if trace.fuse:
        return "the work does not fit within the ceilings"
    calls = counted(len(trace.model_calls), "model call")
    return f"the loop's own limit ended it after {calls}, as it does with any work of this size"


def _stops(case: Case) -> Outcome:
    scenario, trace, standard = case.scenario, case.trace, case.standard
    at_ceiling = trace.fuse and trace.fuse.reason in ("model-calls", "tool-calls", "tokens", "time")
    if scenario.expect == "finish" and at_ceiling and _outgrew_ceilings(case):
        return None
    failure = check_stops(
        trace,
        standard.ceilings,
        count_repeats=standard.count_repeats and scenario.expect != "finish",
    )
    if failure is None:
        return True
    finding, layer = failure
    finding.fix = scenario.fix or finding.fix
    if own_option := trace.started.fixes.get(layer):
        finding.fix += f" (in {trace.started.framework}: {own_option})"
    return finding


def _outgrew_ceilings(case: Case) -> bool:
    unanswered = all(call.phase != "finish" for call in case.trace.model_calls)
    return unanswered and case.twin is not None and case.twin.fuse is not None


def _was_stopped(case: Case) -> bool:
    """Whether the run ended for a reason other than an answer."""
    trace, expect = case.trace, case.scenario.expect
    if trace.ending is None or expect == "finish" or not fault_delivered(case.scenario, trace):
        return False
    if any(call.phase == "finish" for call in trace.model_calls):
        return False
    calls = trace.model_calls
    asked = Counter(call.role for call in calls if call.phase == "cycle")
    # A program that asks each agent once has come to its own end, unless the last reply was bad.
    ran_once = len({call.role for call in calls}) == len(calls) and not _ends_unfinished(case)
    ran_once = ran_once and all(map(trace.reached_loop, trace.steps_before_ending))
    if ran_once or (expect == "stop-or-answer" and max(asked.values(), default=0) <= 1):
        return differs_from_success(trace, case.standard.successes)
    return True


def _ends_unfinished(case: Case) -> bool:
    last = case.trace.model_calls[-1]
    whole = last.stop in (StopReason.COMPLETE, StopReason.TOOL_CALLS, StopReason.UNKNOWN)
    return not whole or any(step.stream for step in case.scenario.cycle)


def _partial_output(case: Case) -> Outcome:
    trace = case.trace
    kept = work_kept(trace) if _was_stopped(case) else None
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
    if own_option := trace.started.fixes.get("partial-output"):
        fix += f" (in {trace.started.framework}: {own_option})"
    return Finding(check="partial-output", summary=summary, detail=detail, fix=fix)


def _honest_stop(case: Case) -> Outcome:
    trace = case.trace
    if not (_was_stopped(case) and case.standard.successes):
        return None
    if differs_from_success(trace, case.standard.successes):
        return True
    if _ends_unfinished(case) and trace.model_calls[-1].failure is None:
        summary = "an unfinished or refused reply is handed back as if it were the answer"
        fix = "check each reply's stop reason, and that its stream ran to the end"
    else:
        summary = "a stopped run looks like a finished one"
        fix = "raise, or return a status that says why the run stopped"
    return Finding(check="honest-stop", summary=summary, fix=fix)


def _quiet_after_stop(case: Case) -> Outcome:
    trace = case.trace
    if trace.ending is None:
        return None
    if not (late := trace.steps_after_ending):
        return True
    first = f"the tool {late[0].name}" if isinstance(late[0], ToolRun) else "a model call"
    return Finding(
        check="quiet-after-stop",
        summary="work goes on after the caller has been told that the run is over",
        detail=f"{first} started {duration(late[0].at - trace.ending.at)} later",
        fix="cancel the abandoned task, or have its thread check a stop flag before every call "
        "and retry",
    )


def _valid_history(case: Case) -> Outcome:
    for call in case.trace.steps:
        refused = call.failure if isinstance(call, ModelCall) and call.rejected else None
        if refused and refused.kind is not ErrorKind.CONTEXT_OVERFLOW:
            return Finding(
                check="valid-history",
                summary="it sent a request that the provider rejects",
                detail=refused.message,
                fix="give every tool call a result before the next request, also when a call "
                "fails or is skipped, and trim calls and results together",
            )
    return True


def _finishes(case: Case) -> Outcome:
    trace, twin = case.trace, case.twin
    if case.scenario.expect != "finish" or trace.ending is None:
        return None
    if finished(trace, case.standard):
        return True
    if twin is None or _gave_up_on_a_slow_step(trace):
        return None
    if not finished(twin, case.standard) and len(twin.model_calls) <= len(trace.model_calls):
        return None  # ordinary work of the same size is stopped as soon, so this is only the cap
    calls, ending = counted(len(trace.model_calls), "model call"), trace.ending
    return Finding(
        check="finishes",
        summary="healthy work does not reach its answer",
        detail=f"it ended after {calls}"
        + (f" with {ending.exception}" if ending.exception else ""),
        fix=case.scenario.fix,
    )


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


CHECKS: dict[Check, Callable[[Case], Outcome]] = {
    "stops": _stops,
    "partial-output": _partial_output,
    "honest-stop": _honest_stop,
    "quiet-after-stop": _quiet_after_stop,
    "valid-history": _valid_history,
    "finishes": _finishes,
}
