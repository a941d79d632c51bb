"""Microsoft Agent Framework."""

from __future__ import annotations

from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch
from loopsim.contract import ToolKind

_LIMITS = "the client's function_invocation_configuration"


class AgentFramework(Framework):
    name = "Microsoft Agent Framework"
    packages = ("agent_framework", "agent_framework_openai")
    runnable_classes = (
        "agent_framework._agents:BaseAgent",
        "agent_framework._workflows._workflow:Workflow",
    )
    tool_classes = ("agent_framework._tools:FunctionTool",)
    environment: ClassVar = {"AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true"}
    fixes: ClassVar = {
        "iterations": f"set max_iterations and max_function_calls in {_LIMITS}; an agent that is "
        "a tool counts afresh at each call",
        "tokens": "add up usage_details in a chat middleware, and raise from it",
        "time": f"await run() inside asyncio.timeout(); max_duration_seconds in {_LIMITS} is "
        "checked only after tools have run",
        "progress": "compare calls in a function middleware, and raise MiddlewareTermination",
        "honest-stop": 'raise from a chat middleware when tool_choice has become "none"',
        "partial-output": "keep each context.result in a function middleware",
    }

    def start(self, launch: Launch) -> Any:
        return launch.target.run(launch.task, **launch.arguments)

    def describe_tool(self, tool: Any) -> FoundTool | None:
        if getattr(tool, "_wrapped_agent", None) is not None:
            return FoundTool(tool.name, ToolKind.DELEGATE)
        body = getattr(tool.func, "func", tool.func)
        if body is None or "_mcp" in (getattr(body, "__module__", None) or ""):
            return None
        return FoundTool(tool.name, bodies=(tool.func,))
