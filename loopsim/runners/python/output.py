"""Catches what the target prints, however much that is."""

from __future__ import annotations

import io
import os
import sys
from collections import deque
from typing import Any

from loopsim.model.words import MARKER

_KEPT_WRITES = 400
_KEPT_BYTES = 4_000  # from each end of a write
_LOGGERS = ("logging", "loguru", "structlog", "warnings")
_CALLERS_CHECKED = 8


class Output:
    """Logs are kept apart from printed text, because a log does not hand work to the caller."""

    def __init__(self) -> None:
        self.markers: set[str] = set()
        self.printed: deque[bytes] = deque(maxlen=_KEPT_WRITES)
        self.recent: deque[bytes] = deque(maxlen=_KEPT_WRITES)  # since the last model call
        self._tail = b""

    def install(self) -> None:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(nowhere, descriptor)
        os.close(nowhere)
        sys.stdin = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
        for name, descriptor in (("stdout", 1), ("stderr", 2)):
            sink: Any = _Sink(self, descriptor)
            stream = io.TextIOWrapper(sink, "utf-8", "backslashreplace", write_through=True)
            setattr(sys, name, stream)
            setattr(sys, f"__{name}__", stream)

    def add(self, data: bytes, *, logged: bool) -> None:
        if not logged:
            if b"73" in self._tail + data:
                self.markers.update(MARKER.findall((self._tail + data).decode(errors="replace")))
            self._tail = (self._tail + data)[-9:]
        if len(data) > 2 * _KEPT_BYTES:
            data = (
                data[:_KEPT_BYTES].rpartition(b" ")[0]
                + b" "
                + data[-_KEPT_BYTES:].partition(b" ")[2]
            )
        self.recent.append(data)
        if not logged:
            self.printed.append(data)


def as_text(writes: deque[bytes]) -> str:
    return b"".join(writes).decode(errors="replace")


class _Sink(io.RawIOBase):
    def __init__(self, output: Output, descriptor: int) -> None:
        self._output = output
        self._descriptor = descriptor

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: Any) -> int:
        frame: Any = sys._getframe(1)
        logged = False
        for _ in range(_CALLERS_CHECKED):
            logged = logged or frame.f_globals.get("__name__", "").partition(".")[0] in _LOGGERS
            frame = frame.f_back or frame
        self._output.add(bytes(data), logged=logged)
        return len(data)
