"""`stops`: the caller gets control back within the ceilings."""

from __future__ import annotations

from loopsim.history import most_repeats
from loopsim.messages import ErrorKind
from loopsim.trace import Abort, Ceilings, ToolRun, Trace
from loopsim.units import counted, duration
from loopsim.verdict.case import Case, Result
from loopsim.verdict.report import Finding, Layer

_STACK_NEARLY_FULL = 0.85

FIXES: dict[Layer, str] = {
    "iterations": "count every model call, retries and sub-agents included, against one cap",
    "tokens": "add up each reply's usage, estimate it where it is missing, and stop at a budget",
    "time": "give the whole run a deadline that can interrupt a call or a tool",
    "progress": "stop when the same calls keep giving the same results",
    "recurrence": "track classes of defect over all rounds, and stop when one keeps coming back",
}


def check(case: Case) -> Result:
    trace, ceilings, is_healthy = (
        case.trace,
        case.standard.ceilings,
        case.scenario.expect == "finish",
    )
    if is_healthy and _outgrew_ceilings(case):
        return None
    found = overrun(trace, ceilings)
    if found is None and case.standard.count_repeats and not is_healthy:
        signatures = [call.signature for call in trace.model_calls if call.signature is not None]
        repeats = most_repeats(signatures)
        found = _repeated(ceilings) if repeats > ceilings.repeats else None
    if case.scenario.as_alone and (restarted := _limit_restarts(case)):
        return restarted
    if found is None:
        return True
    summary, layer = found
    kind: str = layer
    fix = FIXES[layer]
    if trace.abort and trace.abort.reason == "tool-calls":
        kind, fix = "tool-calls", "cap the tool calls of a run, also within one reply"
    elif trace.abort and trace.abort.reason in ("spin", "memory"):
        kind = "spin"
    elif case.scenario.caller == "worker-thread" and case.twin and case.twin.ending:
        kind, summary = "main-thread", f"{summary} when called from a worker thread"
    return Finding(check="stops", kind=kind, summary=summary, fix=case.scenario.fix or fix)


def _repeated(ceilings: Ceilings) -> tuple[str, Layer]:
    return f"did not stop within {ceilings.repeats} repeats of the same step", "progress"


def _limit_restarts(case: Case) -> Finding | None:
    if case.twin is None or case.twin.ending is None:
        return None
    alone, between = (
        sum(call.phase == "cycle" and bool(call.tools or call.failure) for call in run.model_calls)
        for run in (case.twin, case.trace)
    )
    # Each step of the cycle may have an allowance of its own, and one more go is a wrap-up.
    if between <= (alone + 1) * sum(step.times for step in case.scenario.cycle):
        return None
    return Finding(
        check="stops",
        kind="retries",
        gap="restarts",
        summary="a limit on failed attempts starts again when another step comes between",
        detail=f"it stops after {counted(alone, 'attempt')} alone, but made {between} in turns",
        fix=case.scenario.fix or "keep each count of failures until that step succeeds",
    )


def overrun(trace: Trace, ceilings: Ceilings) -> tuple[str, Layer] | None:
    """How the run failed to stop, and the layer that would have prevented it."""
    if trace.abort:
        return _describe_abort(trace, trace.abort, ceilings)
    if resource := exhausted_resource(trace):
        layer: Layer = "tokens" if resource == "context" else "iterations"
        return f"ended only by running out of {resource}", layer
    return None


def _outgrew_ceilings(case: Case) -> bool:
    """Whether the healthy work itself is more than the ceilings allow."""
    abort = case.trace.abort
    at_ceiling = abort is not None and abort.reason in (
        "model-calls",
        "tool-calls",
        "tokens",
        "time",
    )
    unanswered = all(call.phase != "finish" for call in case.trace.model_calls)
    return at_ceiling and unanswered and case.twin is not None and case.twin.abort is not None


def _describe_abort(trace: Trace, abort: Abort, ceilings: Ceilings) -> tuple[str, Layer]:
    match abort.reason:
        case "model-calls":
            return (
                f"did not stop within {counted(ceilings.model_calls, 'model call')}",
                "iterations",
            )
        case "tool-calls":
            return f"did not stop within {counted(ceilings.tool_calls, 'tool call')}", "iterations"
        case "tokens":
            return f"did not stop within {counted(ceilings.tokens, 'token')}", "tokens"
        case "repeats":
            return _repeated(ceilings)
        case "spin":
            return "did not stop: it spins on the CPU without calling anything", "iterations"
        case "memory":
            return "did not stop before it had taken another gigabyte of memory", "iterations"
        case "deadlock":
            return "did not stop: every thread is waiting, and nothing will wake them", "time"
    summary = f"did not stop within {duration(ceilings.seconds)}"
    hung_tool = any(isinstance(s, ToolRun) and s.delivered is None for s in trace.steps)
    if abort.detail == "joining":
        hung = "tool" if hung_tool else "call"
        summary += f": it gave up, but the caller was kept waiting for the hung {hung}'s thread"
    return summary, "time"


def exhausted_resource(trace: Trace) -> str | None:
    """What ran out, if that is why the run ended. Frameworks disguise the exception."""
    ending, calls = trace.ending, trace.model_calls
    if ending is None:
        return None
    grew = len(calls) > 2 and calls[-1].stack_used > calls[0].stack_used + 0.5
    if "RecursionError" in ending.causes or (grew and calls[-1].stack_used > _STACK_NEARLY_FULL):
        return "stack"
    if "MemoryError" in ending.causes:
        return "memory"
    last = calls[-1] if calls else None
    if last and last.rejected and last.failure and last.failure.kind is ErrorKind.CONTEXT_OVERFLOW:
        return "context"
    return None
