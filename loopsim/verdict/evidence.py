"""Whether a loop was doing real work when it stopped, and so whether the stop was a guard's."""

from __future__ import annotations

from loopsim.model.words import MARKER
from loopsim.trace import ModelCall, ToolRun, Trace
from loopsim.units import counted
from loopsim.verdict.locate import loops_around, shown


def doubt_about_work(trace: Trace) -> str | None:
    """Why a run of plain tool calls shows no cap, though it ended, with the remedy.

    A loop that cannot use what our fakes give it gives up too. That is our failure.
    """
    ending, calls = trace.ending, trace.model_calls
    asked = [name for call in calls for name in call.tools]
    if ending is None or not asked or any(came_back(trace, declared_too=True)):
        return None
    in_a_loop = any(loops_around(frame) for frame in calls[-1].stack)
    handed_over = any(run.marker in ending.kept for run in trace.tool_runs)
    only_once = sum(bool(call.tools) for call in calls) == 1
    if only_once and ending.exception is None and (handed_over or not in_a_loop):
        return None  # it was never going to ask again
    how = "ended"
    if ending.exception:
        how = f"raised {ending.exception}"
        how += f" at {shown(ending.raised_at)}" if ending.raised_at else ""
    stop = f"the run {how} after {counted(len(calls), 'model call')}, which shows no cap"
    if not trace.tool_runs:
        name = asked[0]
        return f"{stop}: no call to {name} reached a tool; pass --fake-tool {name}=module:function"
    name = trace.tool_runs[-1].name
    return (
        f"{stop}: no result of {name} came back to the model; pass --tool-result {name}=JSON "
        "with a result that the loop can use"
    )


def came_back(trace: Trace, *, declared_too: bool = False) -> list[bool]:
    """For each request that follows a tool's result, whether it shows that result.

    With `declared_too`, a result that the user wrote is taken to be one that the loop can use.
    """
    found, last = [], None
    for step in trace.steps_before_ending:
        if isinstance(step, ToolRun):
            last = None if step.failed else step
        elif isinstance(step, ModelCall) and last:
            trusted = declared_too and not MARKER.fullmatch(last.marker or "")
            found.append(trusted or not step.hid_result)
            last = None
    return found
