"""pydantic-ai."""

from __future__ import annotations

from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch, Recovery
from loopsim.contract import ToolKind


class PydanticAI(Framework):
    name = "pydantic-ai"
    packages = ("pydantic_ai",)
    runnable_classes = ("pydantic_ai.agent.abstract:AbstractAgent",)
    # The second is a tool as one step offers it, after any prefix or new name.
    tool_classes = ("pydantic_ai.tools:Tool", "pydantic_ai.toolsets.abstract:ToolsetTool")
    environment: ClassVar = {
        "PYDANTIC_AI_NO_VERSION_CHECK": "1",
        "PYDANTIC_AI_NO_BANNER": "1",
        "LOGFIRE_SEND_TO_LOGFIRE": "false",
    }
    fixes: ClassVar = {
        "iterations": "pass UsageLimits(request_limit=..., tool_calls_limit=...), and "
        "usage=ctx.usage to sub-agents",
        "tokens": "pass UsageLimits(total_tokens_limit=...), which trusts the reported usage",
        "time": "pass timeout=... to run, and make tools async: it waits for a blocking one",
        "progress": "compare calls and results in Hooks(after_tool_execute=...), and raise",
        "partial-output": "read error.conversation, or run inside capture_run_messages()",
    }

    async def start(self, launch: Launch) -> Any:
        from pydantic import TypeAdapter
        from pydantic_ai import UsageLimits, capture_run_messages

        options = dict(launch.arguments)
        for name, kind in (("deps", launch.target.deps_type), ("usage_limits", UsageLimits)):
            if isinstance(options.get(name), dict):
                options[name] = TypeAdapter(kind).validate_python(options[name])
        with capture_run_messages() as launch.notes["messages"]:
            return await launch.target.run(launch.task, **options)

    def recover(self, launch: Launch, error: BaseException | None) -> Recovery:
        if error is None:
            return Recovery("result.all_messages()", launch.notes.get("messages"))
        return Recovery("capture_run_messages()", launch.notes.get("messages"))

    def describe_tool(self, tool: Any) -> FoundTool | None:
        if not hasattr(tool, "toolset"):
            return FoundTool(tool.name, bodies=(tool.function,))
        name = tool.tool_def.name
        if tool.tool_def.kind == "output":
            schema = tool.toolset.processors[name]._function_schema  # set for an output function
            return FoundTool(name, ToolKind.OUTPUT, bodies=(schema and schema.function,))
        if hasattr(tool, "call_func"):
            return FoundTool(name, bodies=(tool.call_func.__self__.function,))
        return None
