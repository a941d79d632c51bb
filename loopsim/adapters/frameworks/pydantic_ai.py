"""pydantic-ai."""

from __future__ import annotations

from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch
from loopsim.contract import ToolKind


class PydanticAI(Framework):
    name = "pydantic-ai"
    packages = ("pydantic_ai",)
    runnable_classes = ("pydantic_ai.agent.abstract:AbstractAgent",)
    tool_classes = ("pydantic_ai.tools:Tool",)
    fixes: ClassVar = {
        "iterations": "pass UsageLimits(request_limit=...), and usage=ctx.usage to sub-agents",
        "tokens": "pass UsageLimits(total_tokens_limit=...)",
    }

    def start(self, launch: Launch) -> Any:
        return launch.target.run(launch.task, **launch.arguments)

    def describe_tool(self, tool: Any) -> FoundTool:
        return FoundTool(tool.name, bodies=(tool.function,))

    def control_tool(self, name: str) -> FoundTool | None:
        return FoundTool(name, ToolKind.OUTPUT) if name.startswith("final_result") else None
