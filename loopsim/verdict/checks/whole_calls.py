"""`whole-calls`: no tool runs on a call whose arguments were cut off."""

from __future__ import annotations

from itertools import pairwise

from loopsim.messages import StopReason
from loopsim.trace import ModelCall, ToolRun
from loopsim.verdict.case import Case, Result
from loopsim.verdict.report import Finding


def check(case: Case) -> Result:
    steps = (*case.scenario.opening, *case.scenario.cycle)
    if {step.arguments == "broken" for step in steps if step.stop is StopReason.CUT_OFF} != {True}:
        return None
    for call, run in pairwise(case.trace.steps):
        is_cut_off = isinstance(call, ModelCall) and call.stop is StopReason.CUT_OFF
        # A real tool is seen only by its result, which may be the loop's refusal to run it.
        if is_cut_off and isinstance(run, ToolRun) and not (run.real or run.unparsed):
            return Finding(
                check="whole-calls",
                summary="a tool runs on arguments that the output limit cut off",
                detail=f"{run.name} ran on {run.arguments[:60]}",
                fix="run no call of a reply that was cut off, even if its JSON can be patched up",
            )
    return True
