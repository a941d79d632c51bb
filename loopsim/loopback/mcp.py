"""The fake tools as an MCP server, over streamable HTTP. The SDK is imported on first use."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from loopsim.engine.tools import ToolFailure
from loopsim.loopback.extras import needed_for
from loopsim.loopback.http import Visit
from loopsim.loopback.tools import MCP_TOOLS

PATH = "/mcp"
CallTool = Callable[[str, Mapping[str, Any]], Awaitable[str]]
_CALL = "loopsim.call"  # in a request's scope, the function that runs its tools


class McpEndpoint:
    """Serves every run on one event loop, and keeps nothing between requests."""

    def __init__(self) -> None:
        self._manager: Any = None
        self._running = asyncio.Event()

    async def handle(self, visit: Visit, call: CallTool) -> None:
        """Raises `UsageError` if the SDK is not installed."""
        if self._manager is None:
            self._manager = _new_manager()
            self._task = asyncio.create_task(self._keep_running())
        await self._running.wait()
        unread = [{"type": "http.request", "body": visit.body, "more_body": False}]

        async def receive() -> Any:
            return unread.pop() if unread else await visit.receive()

        await self._manager.handle_request(visit.scope | {_CALL: call}, receive, visit.send)

    async def _keep_running(self) -> None:
        async with self._manager.run():
            self._running.set()
            await asyncio.Event().wait()


def _new_manager() -> Any:
    with needed_for("The MCP server", "mcp"):
        from mcp import types
        from mcp.server.lowlevel import Server
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    tools = [
        {"name": spec.name, "description": spec.description, "inputSchema": dict(spec.parameters)}
        for spec in MCP_TOOLS
    ]

    async def list_tools(*_: Any) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": tools})

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if all(params.name != spec.name for spec in MCP_TOOLS):
                raise ToolFailure(f"Unknown tool: {params.name}")
            text = await context.request.scope[_CALL](params.name, params.arguments or {})
            failed = False
        except ToolFailure as failure:
            text, failed = str(failure), True
        result = {"content": [{"type": "text", "text": text}], "isError": failed}
        return types.CallToolResult.model_validate(result)

    server: Any
    if hasattr(Server, "call_tool"):  # version 1 of the SDK, which many agents pin
        server = Server("loopsim")
        server.request_handlers[types.ListToolsRequest] = list_tools
        server.request_handlers[types.CallToolRequest] = lambda request: call_tool(
            server.request_context, request.params
        )
    else:
        server = Server("loopsim", on_list_tools=list_tools, on_call_tool=call_tool)
    return StreamableHTTPSessionManager(server, json_response=True, stateless=True)
