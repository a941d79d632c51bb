"""Where intercepted requests go, and how their replies wait."""

from __future__ import annotations

import asyncio
import time
from typing import Protocol

from loopsim.sandbox.clock.scheduler import FOREVER
from loopsim.wire import HttpRequest, HttpResponse


class Backend(Protocol):
    def handles(self, method: str, url: str) -> bool: ...

    def exchange(self, http: HttpRequest) -> HttpResponse: ...


class Route:
    backend: Backend
    blocks = False  # `exchange` waits for a real server


route = Route()


def pause(seconds: float, timeout: float | None) -> bool:
    """Wait for the next bytes. False if the client's timeout came first."""
    if seconds:
        time.sleep(min(seconds, FOREVER if timeout is None else timeout))
    return timeout is None or seconds <= timeout


async def apause(seconds: float, timeout: float | None) -> bool:
    if seconds:
        await asyncio.sleep(min(seconds, FOREVER if timeout is None else timeout))
    return timeout is None or seconds <= timeout
