"""Strands Agents."""

from __future__ import annotations

import inspect
import re
from functools import wraps
from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch, Recovery
from loopsim.contract import ToolKind

_KINDS = {
    "_AgentAsTool": ToolKind.DELEGATE,
    "_SubagentTool": ToolKind.DELEGATE,
    "StructuredOutputTool": ToolKind.OUTPUT,
}
_PEER = re.compile(r"Agent name: (.+?)\.(?:\s|$)")


class Strands(Framework):
    name = "Strands"
    packages = ("strands",)
    runnable_classes = ("strands.agent.agent:Agent", "strands.multiagent.base:MultiAgentBase")
    tool_classes = ("strands.types.tools:AgentTool",)
    # Its default model is on Bedrock, whose client would ask the machine for real credentials.
    environment: ClassVar = {"AWS_EC2_METADATA_DISABLED": "true"}
    fixes: ClassVar = {
        "iterations": 'pass limits={"turns": ...} to the call',
        "tokens": 'pass limits={"total_tokens": ...} to the call',
        "time": "await invoke_async() inside asyncio.timeout(), or set a Graph's or Swarm's "
        "execution_timeout and node_timeout",
        "progress": "compare calls in an AfterToolCallEvent hook, and call agent.cancel()",
        "partial-output": "hand back agent.messages, which by default holds only the last 40",
    }

    def start(self, launch: Launch) -> Any:
        return launch.target(launch.task, **launch.arguments)

    def recover(self, launch: Launch, error: BaseException | None) -> Recovery:
        target = launch.target
        if not hasattr(target, "nodes"):
            return Recovery("agent.messages", target.messages)
        agents = [node.executor for node in target.nodes.values()]
        histories = [getattr(agent, "messages", None) for agent in agents]
        return Recovery("each node's executor.messages", histories)

    def describe_tool(self, tool: Any) -> FoundTool | None:
        if kind := _KINDS.get(type(tool).__name__):
            return FoundTool(tool.tool_name, kind)
        if (body := getattr(tool, "_tool_func", None)) is None:
            return None
        if getattr(body, "__module__", "") == "strands.multiagent.swarm":
            return FoundTool(tool.tool_name, ToolKind.HANDOFF, arguments={"agent_name": _PEER})
        if type(tool).__name__ == "DecoratedFunctionTool":
            return FoundTool(tool.tool_name, bodies=(body,), own_code=True)
        if not hasattr(body, "quotes_id"):
            tool._tool_func = _quoting_id(body)
        return FoundTool(tool.tool_name, bodies=(body,), own_code=True, as_result=_tool_result)


def _tool_result(value: Any, text: str) -> dict[str, Any]:
    return {"status": "success", "content": [{"text": text}]}


def _quoting_id(body: Any) -> Any:
    """A tool that is a module must quote the call's id in its result. A fake cannot know it."""

    def call(use: Any, *args: Any, **options: Any) -> Any:
        return {"toolUseId": use["toolUseId"]} | body(use, *args, **options)

    async def acall(use: Any, *args: Any, **options: Any) -> Any:
        return {"toolUseId": use["toolUseId"]} | await body(use, *args, **options)

    quoting = wraps(body)(acall if inspect.iscoroutinefunction(body) else call)
    vars(quoting)["quotes_id"] = True
    return quoting
