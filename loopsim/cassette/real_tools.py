"""Watching real tools run, by a trace function, which changes nothing about them."""

from __future__ import annotations

import asyncio
import dis
import inspect
import json
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from types import CodeType, FrameType
from typing import Any

from loopsim.cassette.model import ToolResult
from loopsim.cassette.values import plain_arguments, with_error, with_value
from loopsim.messages import ToolSpec
from loopsim.runners.python.tools.finder import Finder

_YIELDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_inside: ContextVar[str | None] = ContextVar("inside", default=None)


@dataclass
class _Running:
    result: ToolResult
    error: BaseException | None = None
    is_raising: bool = False


class RealTools:
    def __init__(self, now: Callable[[], float], on_result: Callable[[ToolResult], None]) -> None:
        self._now = now
        self._on_result = on_result
        self._names: dict[CodeType, str] = {}
        self._running: dict[FrameType, _Running] = {}
        self._loop_threads: set[int] = set()

    def install(self) -> None:
        getattr(threading, "settrace_all_threads", threading.settrace)(self._on_call)
        sys.settrace(self._on_call)

    def watch(self, tool: ToolSpec) -> None:
        """A tool with no plain function behind it leaves its result only in the next request."""
        for body in Finder().find(tool).bodies:
            if not body.__code__.co_flags & _YIELDS:
                self._names[body.__code__] = tool.name

    def current(self) -> str | None:
        """The tool on whose behalf this code runs, perhaps in a thread that the tool started."""
        name, thread = _inside.get(), threading.get_ident()
        if name is None and thread not in self._loop_threads:
            name = next((run.result.name for run in list(self._running.values())), None)
        if name is None:
            self._loop_threads.add(thread)
        return name

    def unfinished(self) -> list[ToolResult]:
        return [run.result for run in list(self._running.values())]

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        """A coroutine comes here each time that it is resumed."""
        name = self._names.get(frame.f_code)
        if name is None:
            return None
        if frame not in self._running:
            if _inside.get():
                return None
            _, _, keywords, values = inspect.getargvalues(frame)
            given = {**values, **(values[keywords] if keywords else {})}
            given.pop(keywords or "", None)
            arguments = json.dumps(plain_arguments(given), ensure_ascii=False)
            result = ToolResult(name, arguments, "", started=self._now(), form="unfinished")
            self._running[frame] = _Running(result)
        _inside.set(name)
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, value: Any) -> Any:
        if (run := self._running.get(frame)) is None:
            return None
        if event == "line":
            run.is_raising = False
        elif event == "exception" and not isinstance(value[1], StopIteration):
            run.error, run.is_raising = value[1], True
        elif event == "return":
            _inside.set(None)
            at = dis.opname[frame.f_code.co_code[frame.f_lasti]]
            if run.is_raising or at not in ("YIELD_VALUE", "RESUME"):
                del self._running[frame]
                self._finish(run, value, returned=at.startswith("RETURN"))
        return self._on_event

    def _finish(self, run: _Running, value: Any, *, returned: bool) -> None:
        result = replace(run.result, seconds=self._now() - (run.result.started or 0))
        if returned and inspect.isawaitable(value):
            return  # it only passes the call on
        if returned:
            result = with_value(result, value)
        elif run.error and not isinstance(run.error, asyncio.CancelledError):
            result = with_error(result, run.error)
        self._on_result(result)
