"""Where in the user's code a loop turns."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from loopsim.trace import Frame, ModelCall, Trace
from loopsim.verdict.report import Check

Loop = ast.While | ast.For | ast.AsyncFor


def shown(frame: Frame) -> str:
    inside = frame.file.startswith(os.getcwd() + os.sep)
    return f"{os.path.relpath(frame.file) if inside else frame.file}:{frame.line}"


def place_of(check: Check, trace: Trace) -> str | None:
    """The line that best explains a failed check."""
    frame = None
    if check == "quiet-after-stop":
        frame = next(iter(trace.steps_after_ending[0].stack[-1:]), None)
    elif check == "valid-history":
        rejected = (s for s in trace.steps if isinstance(s, ModelCall) and s.rejected)
        frame = next(iter(next(rejected).stack[-1:]), None)
    elif check == "finishes" and trace.ending and trace.ending.exception:
        failed = [run.stack[-1] for run in trace.tool_runs[-1:] if run.failed and run.stack]
        frame = failed[0] if failed else trace.ending.raised_at
    elif trace.abort and trace.abort.reason in ("spin", "memory", "deadlock"):
        # A spin is caught at any line of its loop, so the loop is named, to keep reports alike.
        stack = trace.abort.stack
        since_last_step = stack[_shared(stack, trace.steps[-1].stack if trace.steps else ()) :]
        loop = _enclosing_loop(since_last_step or stack, [], endless=True)
        frame = loop or next(iter(stack[-1:]), None)
    frame = frame or turning_point(trace) or trace.started.where
    return shown(frame) if frame else None


def _shared(stack: tuple[Frame, ...], other: tuple[Frame, ...]) -> int:
    """How many outer frames are in the same functions."""
    same = [a.function == b.function for a, b in zip(stack, other, strict=False)]
    return [*same, False].index(False)


def turning_point(trace: Trace) -> Frame | None:
    """The innermost loop that holds the last model calls, and the last tool run among them."""
    calls = trace.model_calls
    if not calls:
        return None
    recent = calls[-4:]
    running = calls[-1].stack[: min(call.frames_kept for call in recent[1:] or recent)]
    tools = [run.stack for run in trace.tool_runs if run.at >= recent[0].at and run.stack]
    endless = trace.abort is not None and trace.abort.reason in ("model-calls", "repeats")
    others = [*tools[-1:], *(call.stack for call in recent)]
    loop = _enclosing_loop(running or calls[-1].stack, others, endless=endless)
    return loop or next(iter(calls[-1].stack[-1:]), None)


def _enclosing_loop(
    stack: tuple[Frame, ...], others: list[tuple[Frame, ...]], *, endless: bool
) -> Frame | None:
    found: list[tuple[Frame, Loop]] = []
    for depth, frame in reversed(list(enumerate(stack))):
        peers = [other[depth] for other in others if len(other) > depth]
        lines = [frame.line, *(peer.line for peer in peers if peer.function == frame.function)]
        for loop in loops_around(frame):
            if all(_holds(loop, line) for line in lines):
                found.append((frame._replace(line=loop.lineno), loop))
    # A `for` comes to an end by itself, so it is seldom the one that ran away.
    likely = [frame for frame, loop in found if endless and isinstance(loop, ast.While)]
    return next(iter(likely or [frame for frame, _ in found]), None)


def loops_around(frame: Frame) -> list[Loop]:
    """Innermost first."""
    return [loop for loop in _loops_in(frame.file) if _holds(loop, frame.line)]


def _holds(loop: Loop, line: int) -> bool:
    return loop.lineno <= line <= (loop.end_lineno or 0)


def numbers_near(calls: Iterable[ModelCall]) -> list[float]:
    """The numbers written in the files that made these calls. They may propose, never decide."""
    files = {frame.file for call in calls for frame in call.stack}
    values = (n.value for file in files for n in _nodes_in(file) if isinstance(n, ast.Constant))
    return sorted({v for v in values if isinstance(v, int | float) and not isinstance(v, bool)})


@lru_cache(maxsize=64)
def _loops_in(file: str) -> list[Loop]:
    loops = [node for node in _nodes_in(file) if isinstance(node, Loop)]
    return sorted(loops, key=lambda loop: -loop.lineno)


@lru_cache(maxsize=64)
def _nodes_in(file: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(Path(file).read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return []
