"""LlamaIndex."""

from __future__ import annotations

import inspect
import re
from functools import partial
from importlib import import_module
from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch, Recovery
from loopsim.contract import ToolKind

_PACKAGE = "llama_index.core.agent.workflow"
_PEER = re.compile(r"[{,] ?'([^']+)': ")


class LlamaIndex(Framework):
    name = "LlamaIndex"
    packages = ("llama_index",)
    runnable_classes = (
        f"{_PACKAGE}.base_agent:BaseWorkflowAgent",
        f"{_PACKAGE}.multi_agent_workflow:AgentWorkflow",
    )
    tool_classes = ("llama_index.core.tools.types:BaseTool",)
    fixes: ClassVar = {
        "iterations": "pass max_iterations to run(), and lower the LLM's max_retries",
        "tokens": "give the LLM a callback_manager with TokenCountingHandler(token_budget=...)",
        "time": "give the agent or the AgentWorkflow a timeout",
        "progress": "compare the ToolCallResult events from stream_events(), and call "
        "handler.cancel_run()",
        "partial-output": "keep the ToolCallResult events from handler.stream_events()",
    }

    def warm(self) -> None:
        """Load the vocabulary once. Each run's memory would otherwise do it."""
        import_module("llama_index.core.utils").get_tokenizer()

    async def start(self, launch: Launch) -> Any:
        handler = launch.target.run(user_msg=launch.task, **launch.arguments)
        results = launch.notes["results"] = []
        async for event in handler.stream_events():
            if hasattr(event, "tool_output"):
                results.append(event.tool_output.content)
        return await handler

    def recover(self, launch: Launch, error: BaseException | None) -> Recovery:
        return Recovery("handler.stream_events()", launch.notes.get("results"))

    def describe_tool(self, tool: Any) -> FoundTool | None:
        name = tool.metadata.name
        if hasattr(tool, "base_tool"):
            return None  # it only passes calls on, to a tool that is found as well
        if not hasattr(tool, "_real_fn"):
            methods = (tool.call, tool.acall) if hasattr(tool, "acall") else (tool.__call__,)
            bodies = tuple(map(inspect.unwrap, methods))  # its tracing wraps them in native code
            return FoundTool(name, bodies=bodies, own_code=True, as_result=partial(_output, name))
        module = getattr(tool._real_fn, "__module__", None) or ""
        if module == f"{_PACKAGE}.multi_agent_workflow":
            return FoundTool(name, ToolKind.HANDOFF, arguments={"to_agent": _PEER})
        if "mcp" in module.split("."):
            return None
        # Whichever of the two the user left out is made by the framework, and calls the other.
        made = "llama_index.core.tools.function_tool"
        given = [f for f in (tool.fn, tool.async_fn) if getattr(f, "__module__", "") != made]
        return FoundTool(name, bodies=tuple(given), own_code=module.startswith("llama_index.tools"))


def _output(name: str, value: Any, text: str) -> Any:
    output = import_module("llama_index.core.tools").ToolOutput
    return output(content=text, tool_name=name, raw_input={}, raw_output=text)
