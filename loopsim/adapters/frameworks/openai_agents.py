"""The OpenAI Agents SDK."""

from __future__ import annotations

from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch
from loopsim.contract import ToolKind


class OpenAIAgents(Framework):
    name = "OpenAI Agents SDK"
    packages = ("agents.run", "agents.run_internal")
    runnable_classes = ("agents.agent:Agent",)
    tool_classes = ("agents.tool:FunctionTool", "agents.handoffs:Handoff")
    environment: ClassVar = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
    fixes: ClassVar = {"iterations": "pass max_turns to Runner.run, and to each agent.as_tool"}

    def start(self, launch: Launch) -> Any:
        from agents import Runner

        return Runner.run(launch.target, launch.task, **launch.arguments)

    def describe_tool(self, tool: Any) -> FoundTool:
        if hasattr(tool, "tool_name"):
            return FoundTool(tool.tool_name, ToolKind.HANDOFF)
        if getattr(tool, "_is_agent_tool", False):
            return FoundTool(tool.name, ToolKind.DELEGATE)
        return FoundTool(tool.name, bodies=(getattr(tool, "__wrapped__", tool.on_invoke_tool),))
