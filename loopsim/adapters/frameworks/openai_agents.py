"""The OpenAI Agents SDK."""

from __future__ import annotations

from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch, Recovery
from loopsim.contract import ToolKind


class OpenAIAgents(Framework):
    name = "OpenAI Agents SDK"
    packages = ("agents.run", "agents.run_internal")
    runnable_classes = ("agents.agent:Agent",)
    tool_classes = ("agents.tool:FunctionTool", "agents.handoffs:Handoff")
    environment: ClassVar = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
    fixes: ClassVar = {
        "iterations": "pass max_turns to Runner.run and to each as_tool, or count the calls of all "
        "agents in RunHooks.on_llm_start",
        "tokens": "raise from RunHooks.on_llm_start once context.usage.total_tokens is too high",
        "time": "await Runner.run under asyncio.timeout(...); ModelSettings(timeout=...) and "
        "function_tool(timeout=...) bound only one call",
        "progress": "compare calls and results in RunHooks.on_tool_end, and raise",
        "partial-output": "read error.run_data.new_items; the provider's errors have none, so keep "
        "results in RunHooks.on_tool_end",
    }

    def start(self, launch: Launch) -> Any:
        from agents import RunHooks, Runner

        results = launch.notes["results"] = []

        class KeepResults(RunHooks[Any]):  # type: ignore[misc]
            async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: Any) -> None:
                results.append(result)

        options: dict[str, Any] = {"hooks": KeepResults(), **launch.arguments}
        return Runner.run(launch.target, launch.task, **options)

    def recover(self, launch: Launch, error: BaseException | None) -> Recovery:
        return Recovery("RunHooks.on_tool_end", launch.notes.get("results"))

    def describe_tool(self, tool: Any) -> FoundTool:
        if hasattr(tool, "tool_name"):
            return FoundTool(tool.tool_name, ToolKind.HANDOFF)
        if getattr(tool, "_is_agent_tool", False):
            return FoundTool(tool.name, ToolKind.DELEGATE)
        return FoundTool(tool.name, bodies=(getattr(tool, "__wrapped__", tool.on_invoke_tool),))
