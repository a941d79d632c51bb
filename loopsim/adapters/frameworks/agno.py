"""Agno."""

from __future__ import annotations

import inspect
import re
from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch
from loopsim.contract import ToolKind

_MEMBER = re.compile(r'<member id="([^"]+)"')


class Agno(Framework):
    name = "Agno"
    packages = ("agno",)
    runnable_classes = (
        "agno.agent.agent:Agent",
        "agno.team.team:Team",
        "agno.workflow.workflow:Workflow",
    )
    tool_classes = ("agno.tools.function:Function",)
    environment: ClassVar = {"AGNO_TELEMETRY": "false"}
    fixes: ClassVar = {
        "iterations": "raise StopAgentRun from a tool hook; tool_call_limit stops the tools, and "
        "the model is still asked again",
        "time": "await arun() inside asyncio.timeout()",
        "progress": "compare calls in a tool hook, and raise StopAgentRun",
        "partial-output": "run with stream=True and stream_events=True, and keep each "
        "ToolCallCompleted event",
    }

    def start(self, launch: Launch) -> Any:
        tools = getattr(launch.target, "tools", None)
        bodies = [getattr(t, "entrypoint", t) for t in tools] if isinstance(tools, list) else []
        needs_loop = any(inspect.iscoroutinefunction(body) for body in bodies)
        run = launch.target.arun if needs_loop else launch.target.run
        return run(launch.task, **launch.arguments)

    def describe_tool(self, tool: Any) -> FoundTool | None:
        if tool.entrypoint is None:
            return None
        module = getattr(inspect.unwrap(tool.entrypoint), "__module__", None) or ""
        if module.startswith("agno.team.") and tool.name.startswith("delegate_task"):
            return FoundTool(tool.name, ToolKind.DELEGATE, arguments={"member_id": _MEMBER})
        if "mcp" in module.split("."):
            return None
        built_in = module.startswith(("agno.tools.", "agno.agent.", "agno.knowledge."))
        return FoundTool(tool.name, bodies=(tool.entrypoint,), own_code=built_in)
