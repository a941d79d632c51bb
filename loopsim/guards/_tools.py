"""Plain functions as tools."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from loopsim.messages import ToolCall, ToolSpec

Tool = Callable[..., Any]
Tools = Iterable[Tool] | Mapping[str, Tool]


class Toolbox:
    """A tool is described by its `spec` attribute, or else by its signature and docstring."""

    def __init__(self, tools: Tools) -> None:
        named = tools.items() if isinstance(tools, Mapping) else ((None, tool) for tool in tools)
        self._tools: dict[str, Tool] = {}
        self.specs: list[ToolSpec] = []
        for name, tool in named:
            spec = getattr(tool, "spec", None) or _describe(name or tool.__name__, tool)
            if spec.name in self._tools:
                raise ValueError(f"two tools are named {spec.name!r}")
            self._tools[spec.name] = tool
            self.specs.append(spec)

    def __contains__(self, name: str) -> bool:
        return name in self._tools

    def find(self, call: ToolCall) -> tuple[Tool, dict[str, Any]]:
        """The function and its arguments. What this raises is worded for the model to read."""
        if call.name not in self._tools:
            raise LookupError(f"no tool is named {call.name!r}; use one of {list(self._tools)}")
        arguments = json.loads(call.arguments or "{}")
        if not isinstance(arguments, dict):
            raise TypeError("the arguments must be a JSON object")
        return self._tools[call.name], arguments


def _describe(name: str, function: Any) -> ToolSpec:
    from pydantic import TypeAdapter

    return ToolSpec(name, inspect.getdoc(function) or "", TypeAdapter(function).json_schema())
