"""LangGraph and LangChain."""

from __future__ import annotations

from typing import Any, ClassVar

from loopsim.adapters.frameworks import FoundTool, Framework, Launch


class LangChain(Framework):
    name = "LangGraph"
    packages = ("langgraph", "langchain", "langchain_core")
    runnable_classes = ("langgraph.pregel:Pregel",)
    tool_classes = ("langchain_core.tools.base:BaseTool",)
    environment: ClassVar = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
    fixes: ClassVar = {
        "iterations": "add ModelCallLimitMiddleware(run_limit=...), or pass a recursion_limit",
    }

    def start(self, launch: Launch) -> Any:
        return launch.target.ainvoke({"messages": [("user", launch.task)], **launch.arguments})

    def describe_tool(self, tool: Any) -> FoundTool:
        if hasattr(tool, "func"):
            return FoundTool(tool.name, bodies=(tool.func, getattr(tool, "coroutine", None)))
        overrides = [vars(kind) for kind in type(tool).__mro__ if kind.__name__ != "BaseTool"]
        bodies = tuple(own.get(name) for own in overrides for name in ("_run", "_arun"))
        return FoundTool(tool.name, bodies=bodies, own_code=True)
