"""AutoGen AgentChat."""

from __future__ import annotations

from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch, Recovery
from loopsim.contract import ToolKind


class AutoGen(Framework):
    name = "AutoGen"
    packages = ("autogen_agentchat", "autogen_core", "autogen_ext")
    runnable_classes = (
        "autogen_agentchat.agents._base_chat_agent:BaseChatAgent",
        "autogen_agentchat.teams._group_chat._base_group_chat:BaseGroupChat",
    )
    tool_classes = ("autogen_core.tools._base:BaseTool",)
    environment: ClassVar = {"AUTOGEN_DISABLE_RUNTIME_TRACING": "true"}
    fixes: ClassVar = {
        "iterations": "give the team max_turns or MaxMessageTermination; both are checked only "
        "between turns, and each turn may take max_tool_iterations calls",
        "tokens": "add TokenUsageTermination(max_total_token=...), which is checked between turns",
        "time": "run it as a task under asyncio.wait(timeout=...), then cancel its "
        "CancellationToken without awaiting it: a team that is cancelled during a tool never "
        "returns, and TimeoutTermination is checked only between turns",
        "progress": "add a FunctionalTermination that compares the latest messages",
        "partial-output": "collect the messages from run_stream(), since run() drops them on an "
        "error",
    }

    async def start(self, launch: Launch) -> Any:
        seen = launch.notes["seen"] = []
        async for item in launch.target.run_stream(task=launch.task, **launch.arguments):
            seen.append(item)
        return seen[-1]  # the TaskResult, which is all that run() returns

    def recover(self, launch: Launch, error: BaseException | None) -> Recovery:
        return Recovery("the messages that run_stream() yields", launch.notes.get("seen"))

    def describe_tool(self, tool: Any) -> FoundTool | None:
        if hasattr(tool, "_task_runner"):
            return FoundTool(tool.name, ToolKind.DELEGATE)
        if type(tool).__module__.startswith("autogen_ext.tools.mcp"):
            return None
        body = getattr(tool, "_func", tool.run)
        if getattr(body, "__module__", "") == "autogen_agentchat.base._handoff":
            return FoundTool(tool.name, ToolKind.HANDOFF)
        return FoundTool(tool.name, bodies=(body, getattr(tool, "run_stream", None)))
