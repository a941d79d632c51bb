"""Where intercepted requests go, and how their replies wait."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NoReturn, Protocol

from loopsim.runners.python.clock.scheduler import FOREVER
from loopsim.wire import HttpRequest, HttpResponse

_PIECE_BYTES = 8_192


class Backend(Protocol):
    def handles(self, method: str, url: str) -> bool: ...

    def exchange(self, http: HttpRequest) -> HttpResponse: ...


class Gate(Protocol):
    """The seal, as far as connections go."""

    def allows(self, host: str, port: int) -> bool: ...

    def refuse_connection(
        self, host: str, port: int, path: str = "", transport: str = ""
    ) -> NoReturn: ...


class Route:
    backend: Backend
    gate: Gate
    reads = 0  # pieces that the loop has taken, which shows that it is not spinning
    blocks = False  # `exchange` waits for a real server


route = Route()
# Of a request that the backend has declined, so that it is refused as it connects, and not later.
unhandled_path: ContextVar[str | None] = ContextVar("unhandled_path", default=None)


def in_pieces(data: bytes) -> Iterator[bytes]:
    for start in range(0, len(data), _PIECE_BYTES):
        route.reads += 1
        yield data[start : start + _PIECE_BYTES]


def pause(seconds: float, timeout: float | None) -> bool:
    """Wait for the next bytes. False if the client's timeout came first."""
    if seconds:
        time.sleep(min(seconds, FOREVER if timeout is None else timeout))
    return timeout is None or seconds <= timeout


async def apause(seconds: float, timeout: float | None) -> bool:
    if seconds:
        await asyncio.sleep(min(seconds, FOREVER if timeout is None else timeout))
    return timeout is None or seconds <= timeout
