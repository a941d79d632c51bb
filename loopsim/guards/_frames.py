"""What running code is in the middle of, which only its source says."""

from __future__ import annotations

import ast
import gc
import inspect
import linecache
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import FrameType
from typing import Any

from loopsim.guards._stop import Halt

_OURS = "loopsim.guards."
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_ENTERING = {"__enter__", "__aenter__", "enter_context", "enter_async_context"}
# These use a generator as a context manager, so what it yields to is meant to be inside.
_SET_UP_AND_TEAR_DOWN = ("contextlib", "_pytest.", "pytest_asyncio.", "anyio.pytest_plugin")
# Their exit waits for the very work that is stuck.
_WAIT_ON_EXIT = ("concurrent.futures", "subprocess")


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def awaited(waiter: Any) -> Iterator[FrameType]:
    """The frames of a suspended task."""
    while frame := getattr(waiter, "cr_frame", getattr(waiter, "ag_frame", None)):
        yield frame
        waiter = getattr(waiter, "cr_await", getattr(waiter, "ag_await", None))
        # One step of an async generator has no attribute that leads to the generator.
        if type(waiter).__name__.startswith("async_generator_"):
            waiter = gc.get_referents(waiter)[0]


def yields_inside(entering: FrameType | None) -> bool:
    """Whether the `with` statement that is being entered may be left hanging at a `yield`."""
    for frame in stack(entering):
        if frame.f_code.co_name in _ENTERING:
            continue
        if not frame.f_code.co_flags & _GENERATOR:
            return False
        if not (frame.f_back and _module(frame.f_back).startswith(_SET_UP_AND_TEAR_DOWN)):
            return frame.f_lineno not in _landmarks(frame.f_code.co_filename)[1]
    return False


def in_finally(frame: FrameType, entered_at: Mapping[FrameType, int]) -> bool:
    """A `finally` block that holds the whole `with` statement does not count."""
    file, line = frame.f_code.co_filename, frame.f_lineno or 0
    above = linecache.getlines(file)[frame.f_code.co_firstlineno : line]
    if entered_at.get(frame) == line or "finally" not in "".join(above):  # parsing is slow
        return False
    return any(
        line in lines and entered_at.get(frame) not in lines for lines in _landmarks(file)[0]
    )


def cleaning_up(innermost: FrameType | None, entered_at: Mapping[FrameType, int]) -> bool:
    """Whether this thread is in a `finally` block or an `__exit__` method."""
    waits = False
    for frame in stack(innermost):
        name, module = frame.f_code.co_name, _module(frame)
        waits = waits or module.startswith(_WAIT_ON_EXIT)
        ours = module == f"{_OURS}_scope" or (name in _ENTERING and module.startswith(_OURS))
        if ours or in_finally(frame, entered_at):
            return True
        if frame not in entered_at and not waits:
            # With no source to read, code that runs while a stop unwinds is taken for cleanup.
            unread = not linecache.getlines(frame.f_code.co_filename)
            if name == "__exit__" or (unread and isinstance(sys.exception(), Halt)):
                return True
    return False


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


@lru_cache(maxsize=512)
def _landmarks(file: str) -> tuple[list[range], set[int]]:
    """The lines of each `finally` block, and the opening lines of `with`s that hold no `yield`."""
    finals: list[range] = []
    plain_withs: set[int] = set()
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return finals, plain_withs
    for node in ast.walk(tree):
        if isinstance(node, ast.Try | ast.TryStar) and (body := node.finalbody):
            finals.append(range(body[0].lineno, (body[-1].end_lineno or 0) + 1))
        elif isinstance(node, ast.With | ast.AsyncWith) and not any(
            isinstance(inner, ast.Yield | ast.YieldFrom) for inner in ast.walk(node)
        ):
            plain_withs.update(range(node.lineno, max(node.body[0].lineno, node.lineno + 1)))
    return finals, plain_withs
