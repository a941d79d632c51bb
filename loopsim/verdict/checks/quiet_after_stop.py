"""`quiet-after-stop`: no model call or tool starts after the loop has returned."""

from __future__ import annotations

from loopsim.trace import ToolRun
from loopsim.units import duration
from loopsim.verdict.case import Case, Result
from loopsim.verdict.report import Finding


def check(case: Case) -> Result:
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
        fix="cancel the abandoned task, or have its thread check a stop flag before each attempt",
    )
