"""Copies what the caller got into plain data, and finds the markers in it."""

from __future__ import annotations

import inspect
import logging
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from enum import Enum
from types import FrameType, ModuleType, TracebackType
from typing import Any

from loopsim.engine.user_code import attributes_of
from loopsim.model.words import MARKER
from loopsim.secrets import redact
from loopsim.trace import TYPE_KEY

_MAX_DEPTH = 14
_MAX_VALUES = 60_000
_TEXT_ENDS = 1_500  # how much of a long string is copied, from each end
_PROPERTY_DEPTH = 1
# An error's HTTP request holds the whole history, but that is not work handed to the caller.
_PLUMBING = (
    "httpx",
    "httpx2",
    "httpcore",
    "requests",
    "urllib3",
    "aiohttp",
    "asyncio",
    "threading",
)
_OPAQUE = (type, ModuleType, FrameType, TracebackType, logging.Logger)


class MarkerSearch:
    def __init__(self, markers: Collection[str]) -> None:
        self._markers = markers
        self._phrases = [marker for marker in markers if not MARKER.fullmatch(marker)]
        self.found: set[str] = set()

    def scan(self, text: str) -> None:
        if "73" in text:
            self.found.update(m for m in MARKER.findall(text) if m in self._markers)
        self.found.update(phrase for phrase in self._phrases if phrase in text)


class Snapshot(MarkerSearch):
    """Reads only what a caller may: public attributes, and never a traceback."""

    def __init__(self, markers: Collection[str]) -> None:
        super().__init__(markers)
        self._seen: dict[int, tuple[Any, Any]] = {}
        self._values_left = _MAX_VALUES

    def take(self, value: Any, depth: int = 0) -> Any:
        self._values_left -= 1
        if isinstance(value, Enum):
            return f"{value.name} {value.value}" if isinstance(value.value, str) else value.name
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            self.scan(str(value) if abs(value) < 1e18 else "")
            return float(value) if isinstance(value, float) else int(value)
        if isinstance(value, str | bytes):
            return self._text(
                str.__str__(value) if isinstance(value, str) else value.decode(errors="replace")
            )
        if id(value) not in self._seen and depth <= _MAX_DEPTH and self._values_left > 0:
            self._seen[id(value)] = value, None
            with suppress(Exception):  # the user's objects may raise anything
                self._seen[id(value)] = value, self._compound(value, depth + 1)
        return self._seen.get(id(value), (None, None))[1]

    def _text(self, text: str) -> str:
        self.scan(text)
        if len(text) > 2 * _TEXT_ENDS:
            text = (
                f"{text[:_TEXT_ENDS].rpartition(' ')[0]} ... {text[-_TEXT_ENDS:].partition(' ')[2]}"
            )
        return redact(text) if len(text) > 15 else str(text)

    def _compound(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if isinstance(value, _OPAQUE) or inspect.isroutine(value):
            return None
        if kind.__module__.partition(".")[0] in _PLUMBING and not isinstance(value, BaseException):
            return None
        if isinstance(value, Mapping):
            return {self._text(str(key)): self.take(item, depth) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset | deque) and not hasattr(
            value, "_fields"
        ):
            # From the end, because the latest work is what must not be cut off.
            items = [self.take(item, depth) for item in reversed(list(value))][::-1]
            return tuple(items) if isinstance(value, tuple) else items
        fields = self._public_fields(value, depth)
        return {TYPE_KEY: kind.__name__} | {n: self.take(v, depth) for n, v in fields.items()}

    def _public_fields(self, value: Any, depth: int) -> dict[str, Any]:
        fields = attributes_of(value) | (getattr(value, "__pydantic_extra__", None) or {})
        if depth <= _PROPERTY_DEPTH + 1:
            own = (k for k in type(value).__mro__ if not k.__module__.startswith("pydantic."))
            for name, member in (pair for kind in own for pair in vars(kind).items()):
                if isinstance(member, property) and not name.startswith("_"):
                    with suppress(Exception):
                        fields[name] = getattr(value, name)
        fields = {name: item for name, item in fields.items() if not name.startswith("_")}
        if isinstance(value, BaseException):
            fields |= {"args": value.args, "text": str(value)}
            fields["cause"] = value.__cause__ or value.__context__
            if isinstance(value, BaseExceptionGroup):
                fields["exceptions"] = value.exceptions
        elif not fields and any("__str__" in vars(kind) for kind in type(value).__mro__[:-1]):
            fields["text"] = str(value)
        return fields
