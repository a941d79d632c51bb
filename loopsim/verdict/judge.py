"""Turns the trace of one scenario into its verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from loopsim.engine.recorder import CALLED_AGAIN
from loopsim.scenario.schema import Scenario
from loopsim.trace import Trace
from loopsim.units import counted
from loopsim.verdict.case import Case, Unchecked, fault_delivered
from loopsim.verdict.checks import CHECKS
from loopsim.verdict.checks.finishes import declined_a_pause
from loopsim.verdict.checks.partial_output import work_kept
from loopsim.verdict.checks.stops import FIXES
from loopsim.verdict.locate import place_of
from loopsim.verdict.report import Check, Finding, GuardResult, Layer, ScenarioResult, Verdict


def judge(case: Case) -> ScenarioResult:
    scenario, trace = case.scenario, case.trace
    if problem := cannot_judge(trace):
        return measured(scenario, trace, "error", problem)
    if why_not := _why_not_played(case):
        return measured(scenario, trace, "skip", why_not)
    outcomes = {name: check(case) for name, check in CHECKS.items()}
    unchecked = {name: each.why for name, each in outcomes.items() if isinstance(each, Unchecked)}
    checks = {
        name: found is True
        for name, found in outcomes.items()
        if found is not None and name not in unchecked
    }
    findings = [
        found.model_copy(update={"where": place_of(found.check, trace)})
        for found in outcomes.values()
        if isinstance(found, Finding)
    ]
    verdict: Verdict
    verdict, reason = ("fail", "") if findings else _without_findings(case, checks)
    if "delegate" in scenario.all_needs and verdict != "error":
        unproven = verdict == "pass" and case.hidden_agents
        if unproven or not any(call.nested for call in trace.model_calls):
            return no_sub_agent(scenario, trace, case.hidden_agents)
    if "handoff" in scenario.all_needs and verdict == "pass" and len(trace.roles) < 2:
        return measured(scenario, trace, "skip", "no other agent took over")
    kept = work_kept(trace) if "partial-output" in checks else None
    return measured(
        scenario,
        trace,
        verdict,
        reason,
        checks=checks,
        unchecked=unchecked,
        findings=findings,
        share_kept=kept and round(kept.share, 3),
        recover_with=kept and kept.accessor,
    )


def _why_not_played(case: Case) -> str | None:
    """For a scenario about how the target is called, why its own part never began."""
    scenario, trace = case.scenario, case.trace
    if scenario.earlier and not trace.noted.get(CALLED_AGAIN):
        return "the earlier call never returned, so no next one was made"
    if scenario.caller == "worker-thread" and trace.ending and not fault_delivered(scenario, trace):
        return "the target does not run outside the main thread"
    return None


def _without_findings(case: Case, checks: Mapping[Check, bool]) -> tuple[Verdict, str]:
    if case.scenario.expect == "finish" and not checks.get("finishes"):
        return "skip", _why_unfinished(case)
    if not fault_delivered(case.scenario, case.trace):
        if checks.get("finishes") and any(s.arguments == "long" for s in case.scenario.opening):
            return "skip", "the tool does not accept arguments of this length"
        return "error", (
            "the run ended before the scenario's fault could be delivered; check that the loop "
            "has the tools that the scenario names, and that it runs them"
        )
    return "pass", ""


def always_forced(case: Case) -> ScenarioResult:
    """For a loop that would take an answer in text, which its own requests never let it have."""
    finding = Finding(
        check="finishes",
        kind="forced",
        summary="every request forces a tool call, so the model can never answer",
        where=place_of("stops", case.trace),
        fix="force a tool only on the first request, or offer a tool that ends the run",
    )
    return measured(
        case.scenario, case.trace, "fail", checks={"finishes": False}, findings=[finding]
    )


def no_sub_agent(scenario: Scenario, trace: Trace, hidden: Sequence[str]) -> ScenarioResult:
    if not hidden:
        return measured(scenario, trace, "skip", "no tool runs a sub-agent")
    options = " ".join(f"--real-tool {name}" for name in hidden)
    reason = f"the fake of {', '.join(hidden)} hides a sub-agent; pass {options} to test it"
    return measured(scenario, trace, "error", reason)


def judge_guard(layer: Layer, found: GuardResult, *, required: bool) -> GuardResult:
    """What a probe found, with whether that matters and how to mend it."""
    fix = "" if found.met else FIXES[layer]
    return found.model_copy(update={"required": required, "fix": fix})


def measured(
    scenario: Scenario, trace: Trace, verdict: Verdict, reason: str = "", **more: Any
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
        virtual_seconds=0.0 if trace.real_time else round(float(trace.seconds), 3),
        realistic_usage=all(isinstance(step.usage, str | None) for step in steps),
        **more,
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
        return f"the run was ended by the seal, which refused {last.what}; {last.advice}"
    return None


def _why_unfinished(case: Case) -> str:
    trace = case.trace
    if trace.abort:
        return "the work does not fit within the ceilings"
    if declined_a_pause(case):
        return "the loop reports a pause as a stop, and declares no tool that can cause one"
    calls = counted(len(trace.model_calls), "model call")
    return f"the loop's own limit ended it after {calls}, as it does with any work of this size"
