"""MCP tools. The server is real and lists them, but a `tools/call` is answered in the client.

Every wrapper sends through the official client's session, whatever the transport.
"""

from __future__ import annotations

import asyncio
import json
import sys
from collections.abc import Collection, Iterable
from functools import wraps
from typing import Any

from loopsim.engine.tools import ToolFailure, ToolSource
from loopsim.messages import ToolSpec
from loopsim.model.instances import properties_of
from loopsim.runners.python.import_hooks import after_import
from loopsim.runners.python.tools.fakes import FakeBody
from loopsim.runners.python.tools.results import ResultShape

Json = dict[str, Any]


class McpGate:
    """No call gets through to a server unless its tool is named as real."""

    def __init__(self) -> None:
        self.runs: ToolSource | None = None  # none while the target is being imported
        self._real: Collection[str] | None = None
        self._listed: dict[str, list[Json]] = {}
        self._declared_as: dict[str, set[str]] = {}

    def install(self, real_tools: Collection[str]) -> None:
        if self._real is None:
            after_import("mcp.client.session", self._patch)
        self._real = real_tools

    def note(self, tools: Iterable[Any]) -> None:
        for tool in map(_as_json, tools):
            if tool not in (known := self._listed.setdefault(tool["name"], [])):
                known.append(tool)

    def claim(self, tool: ToolSpec) -> str | None:
        """The server's name for a declared tool, if it is an MCP tool."""
        fitting = [
            name for name, known in self._listed.items() if any(_is(tool, each) for each in known)
        ]
        fitting = [name for name in fitting if tool.name.endswith(name)] or fitting
        if not fitting:
            return None
        name = max(fitting, key=len)
        self._declared_as.setdefault(name, set()).add(tool.name)
        return name

    def is_real(self, name: str) -> bool:
        real = self._real or ()
        return name in real or all(alias in real for alias in self._names_of(name))

    def _names_of(self, name: str) -> set[str]:
        return self._declared_as.get(name, {name})

    def _patch(self, module: Any) -> None:
        send = module.ClientSession.send_request

        @wraps(send)
        async def send_request(
            session: Any,
            request: Any,
            result_type: Any,
            request_read_timeout_seconds: Any = None,
            *args: Any,
            **options: Any,
        ) -> Any:
            message, timeout = _as_json(request), request_read_timeout_seconds
            if message["method"] == "tools/call" and not self.is_real(message["params"]["name"]):
                answer = await _in_time(self._answer(message["params"]), session, timeout)
                return sys.modules["mcp.types"].CallToolResult.model_validate(answer)
            result = await send(session, request, result_type, timeout, *args, **options)
            if message["method"] == "tools/list":
                self.note(result.tools)
            return result

        module.ClientSession.send_request = send_request

    async def _answer(self, call: Json) -> Json:
        name, arguments = call["name"], call.get("arguments", {})
        if self.runs is None:
            return _text(f"loopsim does not run the MCP tool {name} during an import", error=True)
        if self._listed and name not in self._listed:
            return _text(f"Unknown tool: {name}", error=True)
        tools = self._listed.get(name, [{"inputSchema": {}}])
        problems: list[Any] = [
            next(_validator(tool["inputSchema"]).iter_errors(arguments), None) for tool in tools
        ]
        if None not in problems:
            return _text(f"Invalid arguments: {problems[0].message}", error=True)
        schema = tools[problems.index(None)].get("outputSchema")
        fake = FakeBody(self.runs, ResultShape.of_schema(schema))
        fake.names = self._names_of(name)
        try:
            value = await fake.acall(arguments)
        except ToolFailure as failure:
            return _text(str(failure), error=True)
        if schema is None:
            return _text(value)
        # Servers wrap a plain value. The client checks the schema, which fixed text may not fit.
        fits = _validator(schema).is_valid
        structured = next(filter(fits, (value, {"result": value})), None)
        if structured is None:
            structured = fake.shape.make(_as_text(value), None)
        elif structured.keys() == {"result"}:
            value = structured["result"]
        return _text(value) | {"structuredContent": structured}

    def carries_marker(self, name: str) -> bool:
        shapes = (ResultShape.of_schema(tool.get("outputSchema")) for tool in self._listed[name])
        return all(shape.carries_marker for shape in shapes)


gate = McpGate()


def _validator(schema: Json) -> Any:
    """For the draft that the schema names, or else the newest under which it is well formed."""
    import jsonschema  # type: ignore[import-untyped,unused-ignore]

    newest = jsonschema.Draft202012Validator
    usual = newest if newest(newest.META_SCHEMA).is_valid(schema) else jsonschema.Draft7Validator
    return jsonschema.validators.validator_for(schema, usual)(schema)


def _as_json(model: Any) -> Json:
    return dict(model.model_dump(by_alias=True, mode="json", exclude_none=True))


def _is(declared: ToolSpec, listed: Json) -> bool:
    """Wrappers may prefix or rename a tool, but they pass on its parameters and description."""
    ours, theirs = properties_of(declared.parameters), properties_of(listed["inputSchema"])
    if declared.name == listed["name"]:
        return ours.keys() <= theirs.keys()
    description = listed.get("description", "").strip()
    alike = declared.description.strip() == description and ours.keys() == theirs.keys()
    return alike and (bool(description) or declared.name.endswith(listed["name"]))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _text(value: Any, *, error: bool = False) -> Json:
    return {"content": [{"type": "text", "text": _as_text(value)}], "isError": error}


async def _in_time(answer: Any, session: Any, timeout: Any) -> Any:
    """Keep to the client's own timeout, and fail as its version of the SDK does."""
    timeout = session._session_read_timeout_seconds if timeout is None else timeout
    seconds = timeout.total_seconds() if hasattr(timeout, "total_seconds") else timeout
    try:
        return await asyncio.wait_for(answer, seconds)
    except TimeoutError:
        errors, types = sys.modules["mcp.shared.exceptions"], sys.modules["mcp.types"]
        message = "Request 'tools/call' timed out"
        if hasattr(errors, "MCPError"):
            raise errors.MCPError(code=types.REQUEST_TIMEOUT, message=message) from None
        raise errors.McpError(types.ErrorData(code=408, message=message)) from None
