"""Loops in the user's source that no reply has been seen to turn.

Such a loop has a protocol that we have not learnt. To skip its scenarios would be a false pass.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Sequence

from loopsim.engine.job import Job
from loopsim.messages import StopReason
from loopsim.model.playbook import Playbook
from loopsim.scenario.schema import Step
from loopsim.suite.jobs import Runner, endless, run_in_order
from loopsim.trace import Ceilings, Frame, Trace
from loopsim.verdict.locate import Loop, loops_around

_ERRORS = ({"do": "error"}, {"do": "error", "error": "rate-limit"})
_UNFINISHED = (
    {"do": "say", "form": "empty"},
    {"do": "say", "stop": StopReason.CUT_OFF},
    {"do": "say", "stop": StopReason.PAUSE},
)
SETBACKS = (*_ERRORS, *_UNFINISHED)  # replies after which even a single call may be made again


def idle_loop(runner: Runner, playbook: Playbook, finished: Trace) -> Frame | None:
    """The outermost such loop around a model call, unless it is there to get over a setback."""
    visits = Counter(call.stack for call in finished.model_calls)
    for stack in (stack for stack, count in visits.items() if count == 1):
        around = [(frame, loop) for frame in stack for loop in loops_around(frame)[::-1]]
        if turning := [(frame, loop) for frame, loop in around if _may_turn(loop)]:
            frame, loop = turning[0]
            innermost = loop is around[-1][1]
            handles_errors = innermost and re.search(r"except|status|\.ok\b", ast.unparse(loop))
            setbacks = SETBACKS if handles_errors else _UNFINISHED
            if len(turning) > 1 or not _asks_again(runner, playbook, setbacks):
                return frame._replace(line=loop.lineno)
    return None


def _asks_again(runner: Runner, playbook: Playbook, setbacks: Sequence[object]) -> bool:
    scenarios = (endless(Step.model_validate(step)) for step in setbacks)
    jobs = (Job(scenario, playbook, Ceilings(model_calls=20)) for scenario in scenarios)
    calls = (call for trace in run_in_order(runner, jobs) for call in trace.model_calls)
    return any(call.follows_up and not call.sdk_retry for call in calls)


def _may_turn(loop: Loop) -> bool:
    """Whether it can go round after a good reply, and is not walking over data or user input."""
    calls = {ast.unparse(node.func) for node in ast.walk(loop) if isinstance(node, ast.Call)}
    if any(name.endswith(("input", "Prompt.ask", "readline")) for name in calls):
        return False
    if isinstance(loop, ast.While):
        pops = any(name.endswith((".pop", ".popleft", ".get", ".get_nowait")) for name in calls)
        drains_a_queue = pops and not isinstance(loop.test, ast.Constant | ast.Compare)
        return not drains_a_queue and _falls_through(loop.body)
    counts = isinstance(loop.iter, ast.Call) and ast.unparse(loop.iter.func).endswith(
        ("range", "count")
    )
    exits = any(isinstance(node, ast.Break | ast.Return) for node in ast.walk(loop))
    return counts and exits and _falls_through(loop.body)


def _falls_through(body: Sequence[ast.stmt]) -> bool:
    """Whether the next turn can be reached with no exception raised."""
    for statement in body:
        match statement:
            case ast.Return() | ast.Break() | ast.Raise():
                return False
            case ast.If() if any(isinstance(node, ast.Continue) for node in ast.walk(statement)):
                return True
            case ast.If() if not (
                _falls_through(statement.body) or _falls_through(statement.orelse)
            ):
                return False
            case ast.Try() if not _falls_through([*statement.body, *statement.orelse]):
                return False
            case ast.With() | ast.AsyncWith() if not _falls_through(statement.body):
                return False
    return True
