"""The tools of a program that loopsim cannot see into: its own, and those served over MCP."""

from __future__ import annotations

import asyncio
import json
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from loopsim.contract import ToolKind, ToolStatus
from loopsim.engine.tools import TOOL_SPECS, ToolSource
from loopsim.messages import Request, ToolSpec
from loopsim.model.cues import FINISHING_NAME
from loopsim.model.script import TOOL_SECONDS
from loopsim.options import Options

Wait = Callable[[float], Awaitable[None]]
EVERY_TOOL = "*"
# A name proves nothing: clients add prefixes, and an agent may have a real `search` of its own.
MCP_TOOLS = tuple(
    replace(spec, description=f"{spec.description} (loopsim fake: {spec.name})")
    for spec in TOOL_SPECS
)
_SERVED_AS = re.compile(r"\(loopsim fake: (\w+)\)")


class _AsText:
    def make(self, text: str, marker: str | None) -> str:
        return text

    def exactly(self, value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value)


class ServedTools:
    def __init__(self, options: Options, pauses: set[float], source: ToolSource) -> None:
        """`pauses` are the times that the scenario spells out. A tool's usual time is skipped."""
        self._real = frozenset(options.real_tool)
        self._runs = source
        self._pauses = pauses
        self._declared: dict[str, set[str]] = defaultdict(set)  # by the name that MCP serves
        self.closed = asyncio.Event()

    def classify(self, request: Request) -> Mapping[str, ToolStatus]:
        return {tool.name: self._status(tool, request) for tool in request.tools}

    def _status(self, tool: ToolSpec, request: Request) -> ToolStatus:
        if served := _SERVED_AS.search(tool.description):
            self._declared[served[1]].add(tool.name)
            return ToolStatus(ToolKind.FAKE)
        if self._real.isdisjoint((tool.name, EVERY_TOOL)):
            return ToolStatus(
                ToolKind.UNCALLABLE,
                f"loopsim cannot fake a tool in another program; --real-tool {tool.name} lets it "
                "really run, or the agent can take its tools from loopsim's MCP server",
            )
        is_answer = request.forced_tool or FINISHING_NAME.fullmatch(tool.name)
        return ToolStatus(ToolKind.OUTPUT if is_answer else ToolKind.REAL)

    async def call(self, name: str, arguments: Mapping[str, Any], wait: Wait | None = None) -> str:
        """Raises `ToolFailure` where the scenario makes the tool fail."""
        plan, index = self._runs.begin(self._declared[name] or {name}, arguments)
        await (wait or self._really_wait)(plan.seconds)
        return str(self._runs.end(plan, index, _AsText()))

    async def _really_wait(self, seconds: float) -> None:
        if seconds and (seconds != TOOL_SECONDS or seconds in self._pauses):
            with suppress(TimeoutError):
                await asyncio.wait_for(self.closed.wait(), min(seconds, 1e9))
