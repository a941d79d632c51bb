"""Watches a tool call's arguments travel, to see which function turns them into its result."""

from __future__ import annotations

import dis
import gc
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from loopsim.engine.tools import Receiver, ToolSource, arguments_of
from loopsim.engine.user_code import attributes_of, is_application_file
from loopsim.messages import ToolCall
from loopsim.runners.python.tools.bodies import nested_code
from loopsim.trace import Noted

_VALUES_SEARCHED = 100
_DEPTH_SEARCHED = 4
_MOST_RECEIVERS = 150
_MOST_MISSES = 8  # a function that is so often called without them is a helper
_EXCERPT_CHARS = 60


def scalars_in(values: Iterable[Any]) -> Iterator[str]:
    """The text and numbers that these hold, nearest first, as far as a short search goes."""
    level = list(values)
    for _ in range(_DEPTH_SEARCHED):
        parents, level = level[:_VALUES_SEARCHED], []
        for value in parents:
            kind = type(value)
            if issubclass(kind, str) or kind in (int, float):
                yield str.strip(value) if issubclass(kind, str) else str(value)
            elif issubclass(kind, dict | list | tuple):
                level += islice(dict.values(value) if issubclass(kind, dict) else value, 20)
            elif not issubclass(kind, type | ModuleType | FunctionType):
                level += attributes_of(value).values()


def is_handed(values: Iterable[Any], call: ToolCall) -> bool:
    """Whether the values hold the call's longest argument, or its name if it has none."""
    longest = max(scalars_in([arguments_of(call)]), key=len, default=call.name)
    return longest in scalars_in(values)


class Watch:
    """Reports each function of the application's that was handed them, as it ends."""

    def __init__(self, tool: str, source: ToolSource, emit: Callable[[Noted], None]) -> None:
        self.tool, self._source, self._emit = tool, source, emit
        self._running: dict[FrameType, str] = {}  # with what each has yielded
        self._ended: list[Receiver] = []
        self._misses: Counter[CodeType] = Counter()

    def note_effect(self) -> None:
        self._emit(Noted({"effect_held": True}))

    def start(self) -> None:
        getattr(threading, "setprofile_all_threads", threading.setprofile)(self._on_event)
        sys.setprofile(self._on_event)

    def _on_event(self, frame: FrameType, event: str, value: Any) -> None:
        if event == "call" and is_application_file(frame.f_code.co_filename):
            self._enter(frame)
        elif event == "return" and frame in self._running:
            self._leave(frame, value)

    def _enter(self, frame: FrameType) -> None:
        code = frame.f_code
        if self._misses[code] >= _MOST_MISSES or frame in self._running:
            return
        if plans := self._source.waiting([self.tool]):
            is_function = code.co_name == "<lambda>" or not code.co_name.startswith("<")
            if is_function and is_handed(reversed(list(frame.f_locals.values())), plans[0].call):
                self._running[frame] = ""
            else:
                self._misses[code] += 1
        elif self._ended:
            sys.setprofile(None)  # the call is over, and watching is slow

    def _leave(self, frame: FrameType, value: Any) -> None:
        code = frame.f_code
        text = max(self._running[frame], *scalars_in([value]), "", key=len)
        at = dis.opname[code.co_code[frame.f_lasti]]
        if at in ("YIELD_VALUE", "RESUME"):
            self._running[frame] = text
        elif self._running.pop(frame) is not None and len(self._ended) < _MOST_RECEIVERS:
            name = f"{frame.f_globals.get('__name__')}:{code.co_qualname}"
            self._ended.append(Receiver(name, text[:_EXCERPT_CHARS], not at.startswith("RETURN")))
            self._emit(Noted({"receivers": self._ended}))


def functions_named(name: str) -> list[FunctionType]:
    """Those that `module:qualified.name` stands for, whatever wraps or encloses them."""
    place, _, qualified = name.partition(":")
    module = sys.modules.get(place) or __import__(place, fromlist=["*"])
    scope, found, level = vars(module), [], [vars(module).get(qualified.partition(".")[0])]
    for _ in range(_DEPTH_SEARCHED + qualified.count(".")):
        found += [each for each in level if type(each) is FunctionType]
        level = [held for each in level for held in _held_by(each)]
    found += [each for each in gc.get_objects() if type(each) is FunctionType]
    found += [each for each in scope.values() if type(each) is FunctionType]
    own = [each for each in dict.fromkeys(found) if each.__globals__ is scope]
    named = [each for each in own if each.__code__.co_qualname == qualified]
    codes = (c for each in own for c in nested_code(each.__code__) if c.co_qualname == qualified)
    # One that is yet to be defined is swapped through a function that stands in for it.
    return named or [_on_its_own(code, scope) for code in islice(codes, 1)]


def _held_by(item: Any) -> list[Any]:
    if type(item) is FunctionType:
        return [*gc.get_referents(*item.__closure__ or ()), *vars(item).values()]
    if isinstance(item, staticmethod | classmethod):
        return [item.__func__]
    return list(attributes_of(item).values()) if callable(item) else []


def _on_its_own(code: Any, scope: dict[str, Any]) -> FunctionType:
    return FunctionType(code, scope, closure=tuple(CellType() for _ in code.co_freevars))
