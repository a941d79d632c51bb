"""smolagents."""

from __future__ import annotations

from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch, Recovery
from loopsim.contract import ToolKind

_AGENT = "smolagents.agents:MultiStepAgent"


class Smolagents(Framework):
    name = "smolagents"
    packages = ("smolagents",)
    runnable_classes = (_AGENT,)
    tool_classes = ("smolagents.tools:Tool", _AGENT)
    fixes: ClassVar = {
        "iterations": "set max_steps on every agent; a managed agent starts afresh at each call",
        "tokens": "in step_callbacks, read agent.monitor.get_total_token_counts() and call "
        "agent.interrupt()",
        "time": "call agent.interrupt() from step_callbacks; it acts only between steps",
        "progress": "in step_callbacks, compare each step's tool_calls and call agent.interrupt()",
        "partial-output": "hand back the observations in agent.memory.steps",
        "honest-stop": "pass return_full_result=True and read the result's state",
    }

    def start(self, launch: Launch) -> Any:
        return launch.target.run(launch.task, **launch.arguments)

    def recover(self, launch: Launch, error: BaseException | None) -> Recovery:
        steps = launch.target.memory.steps
        return Recovery("agent.memory.steps", [getattr(s, "observations", None) for s in steps])

    def describe_tool(self, tool: Any) -> FoundTool | None:
        if hasattr(tool, "managed_agents"):
            no_extras: dict[str, Any] = {"additional_args": {}}
            return (
                FoundTool(tool.name, ToolKind.DELEGATE, arguments=no_extras) if tool.name else None
            )
        if tool.forward.__qualname__ == "FinalAnswerTool.forward":
            return FoundTool(tool.name, ToolKind.OUTPUT)
        # These two classes each serve every tool that is made from somebody else's.
        shared = type(tool).__name__ in ("MCPAdaptTool", "LangChainToolWrapper")
        body = tool.forward if tool.__call__.__qualname__ == "Tool.__call__" else tool.__call__
        return FoundTool(tool.name, bodies=(body,), own_code=not shared)
