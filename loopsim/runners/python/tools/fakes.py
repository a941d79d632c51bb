"""What runs in place of a tool's body."""

from __future__ import annotations

import asyncio
import time
from typing import Any

from loopsim.engine.tools import ToolSource
from loopsim.model.words import MARKER
from loopsim.runners.python.clock.scheduler import FOREVER
from loopsim.runners.python.tools.results import ResultShape


class FakeBody:
    """Stands in for one function, which may serve several tools."""

    def __init__(self, runs: ToolSource, shape: ResultShape, *, awaited: bool = False) -> None:
        self.names: set[str] = set()
        self.shape = shape
        self.hides_agent = False
        self._runs = runs
        self._awaited = awaited  # a plain function whose caller awaits what it returns

    def call(self, arguments: dict[str, Any]) -> Any:
        if self._awaited:
            return self.acall(arguments)
        plan, index = self._runs.begin(self.names, arguments)
        if plan.seconds:
            time.sleep(min(plan.seconds, FOREVER))
        return self._runs.end(plan, index, self.shape)

    async def acall(self, arguments: dict[str, Any]) -> Any:
        plan, index = self._runs.begin(self.names, arguments)
        await asyncio.sleep(min(plan.seconds, FOREVER))
        return self._runs.end(plan, index, self.shape)


class FakeAnswer(FakeBody):
    """Stands in for a function that receives the final answer, and hands that answer on."""

    def call(self, arguments: dict[str, Any]) -> Any:
        texts = (v if isinstance(v, str) else repr(v) for v in reversed(arguments.values()))
        found = next(filter(None, map(MARKER.search, texts)), None)
        return self.shape.make(found.string, found[0]) if found else self.shape.make("", None)

    async def acall(self, arguments: dict[str, Any]) -> Any:
        return self.call(arguments)
