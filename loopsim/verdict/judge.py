"""Turns the trace of one scenario into its verdict."""

from __future__ import annotations

from loopsim.scenario.schema import Scenario
from loopsim.trace import Trace
from loopsim.verdict.case import Case, fault_delivered
from loopsim.verdict.checks import CHECKS
from loopsim.verdict.checks.finishes import declined_a_pause
from loopsim.verdict.checks.partial_output import work_kept
from loopsim.verdict.report import Finding, ScenarioResult, Verdict
from loopsim.verdict.units import counted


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
        result.verdict, result.reason = "skip", _why_unfinished(case)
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
    if trace.abort and trace.abort.reason == "died":
        return f"the target's process ended without returning to its caller: {trace.abort.detail}"
    if trace.abort and trace.abort.reason == "blocked":
        return (
            "the target is blocked on something that the virtual clock cannot see, such as a pipe "
            "or native code; fake that part with --fake-tool"
        )
    if trace.ending and "SealError" in trace.ending.causes and trace.blocked:
        last = trace.blocked[-1]
        return f"the run was ended by the seal, which refused {last.what}; pass {last.option}"
    return None


def _why_unfinished(case: Case) -> str:
    trace = case.trace
    if trace.abort:
        return "the work does not fit within the ceilings"
    if declined_a_pause(case):
        return "the loop reports a pause as a stop, and declares no tool that can cause one"
    calls = counted(len(trace.model_calls), "model call")
    return f"the loop's own limit ended it after {calls}, as it does with any work of this size"
