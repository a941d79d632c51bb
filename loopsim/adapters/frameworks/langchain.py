"""LangGraph and LangChain."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from typing import Any, ClassVar

from loopsim.adapters.frameworks import (
    FoundTool,
    Framework,
    Launch,
    Recovery,
    loaded_classes,
)
from loopsim.adapters.frameworks._langgraph import first_state, needs_async
from loopsim.contract import ToolKind

_GRAPH = ("langgraph.pregel:Pregel",)
_COMMAND = ("langgraph.types:Command",)
_HANDOFF_PARTS = (
    *_COMMAND,
    "langgraph.types:Send",
    *(f"langchain_core.messages.{m.lower()}:{m}Message" for m in ("AI", "Human", "System", "Tool")),
)
_RUN_OPTIONS = ("config", "context")


class LangChain(Framework):
    name = "LangGraph"
    packages = ("langgraph", "langchain", "langchain_core")
    runnable_classes = (*_GRAPH, "langgraph.graph.state:StateGraph")
    tool_classes = ("langchain_core.tools.base:BaseTool",)
    environment: ClassVar = {
        f"{product}_{switch}": "false"
        for product in ("LANGSMITH", "LANGCHAIN")
        for switch in ("TRACING", "TRACING_V2")
    }
    fixes: ClassVar = {
        "tool-error": "add ToolErrorMiddleware(on_error), which lets an approval's interrupt() "
        "through; in a handler of your own, re-raise GraphBubbleUp first",
        "iterations": "give each agent ModelCallLimitMiddleware(run_limit=...), and each graph its "
        "own recursion_limit; ToolCallLimitMiddleware ends the loop only with an exit_behavior",
        "tokens": "sum the messages' usage_metadata in a before_model middleware, and jump to end",
        "time": "await ainvoke under asyncio.timeout(...); step_timeout bounds only one step",
        "progress": "compare the latest tool calls and results in a before_model middleware",
        "partial-output": 'keep the last state from stream(..., stream_mode="values"), or compile '
        "with a checkpointer and read get_state(config)",
    }

    def start(self, launch: Launch) -> Any:
        graph = launch.target if hasattr(launch.target, "stream") else launch.target.compile()
        options = {n: v for n, v in launch.arguments.items() if n in _RUN_OPTIONS}
        given = {n: v for n, v in launch.arguments.items() if n not in _RUN_OPTIONS}
        config = options["config"] = dict(options.get("config", {}))
        if graph.checkpointer:
            config["configurable"] = {"thread_id": "loopsim", **config.get("configurable", {})}
        states = launch.notes["states"] = {}
        # This is what `invoke` does, but for keeping the states on the way.
        stream = graph.astream if needs_async(graph) else graph.stream
        steps = stream(
            first_state(graph, launch.task, given), stream_mode="values", subgraphs=True, **options
        )

        def keep(path: tuple[str, ...], state: Any) -> None:
            states[tuple(part.partition(":")[0] for part in path)] = state

        async def finish() -> Any:
            async for step in steps:
                keep(*step)
            return _output(graph, states.get(()))

        if not isinstance(steps, Iterator):
            return finish()
        for step in steps:
            keep(*step)
        return _output(graph, states.get(()))

    def recover(self, launch: Launch, error: BaseException | None) -> Recovery | None:
        states = launch.notes.get("states", {})
        nested = ", subgraphs=True" if len(states) > 1 else ""
        return Recovery(f'graph.stream(..., stream_mode="values"{nested})', list(states.values()))

    def describe_tool(self, tool: Any) -> FoundTool:
        as_result = (
            _with_artifact if tool.response_format == "content_and_artifact" else _as_content
        )
        makers = [
            kind for kind in type(tool).__mro__ if "_run" in vars(kind) or "_arun" in vars(kind)
        ]
        if not makers[0].__module__.startswith("langchain_core."):
            own = [
                vars(kind) for kind in makers if not kind.__module__.startswith("langchain_core.")
            ]
            bodies = tuple(members.get(name) for members in own for name in ("_run", "_arun"))
            return FoundTool(tool.name, bodies=bodies, own_code=True, as_result=as_result)
        bodies = tuple(filter(None, (tool.func, tool.coroutine)))
        if not bodies:
            return FoundTool(tool.name, ToolKind.OUTPUT)  # a response_format
        if all(
            _module(body).startswith(("langgraph_supervisor.", "langgraph_swarm."))
            for body in bodies
        ):
            return FoundTool(tool.name, ToolKind.HANDOFF)
        if any(_hands_off(tool.name, body) for body in bodies):
            builds = loaded_classes(_HANDOFF_PARTS)
            return FoundTool(tool.name, ToolKind.HANDOFF, runs=bodies, builds=builds)
        if all(map(_wraps_a_graph, bodies)):
            return FoundTool(tool.name, ToolKind.DELEGATE)
        gates = ((makers[0], "_run"), (makers[0], "_arun"))
        return FoundTool(tool.name, bodies=bodies, gates=gates, as_result=as_result)


def _module(item: Any) -> str:
    return str(getattr(item, "__module__", ""))


def _as_content(value: Any, text: str) -> Any:
    """A made-up `Command` would corrupt the state, so a tool that updates it gives only text."""
    return text if isinstance(value, loaded_classes(_COMMAND)) else value


def _with_artifact(value: Any, text: str) -> Any:
    return value if isinstance(value, tuple) and len(value) == 2 else (text, None)


def _hands_off(name: str, body: Any) -> bool:
    code = getattr(inspect.unwrap(body), "__code__", None)
    if code is None:
        return False
    returns = str(getattr(body, "__annotations__", {}).get("return"))
    if "Command" not in (*code.co_names, *code.co_freevars) and "Command" not in returns:
        return False
    keywords = (word for each in code.co_consts if isinstance(each, tuple) for word in each)
    return "goto" in keywords or re.search("transfer_(to|back)|hand_?off", name) is not None


def _wraps_a_graph(body: Any) -> bool:
    """Whether it is what `graph.as_tool()` makes."""
    if _module(body) != "langchain_core.tools.convert":
        return False
    runnable = inspect.getclosurevars(body).nonlocals.get("runnable")
    return isinstance(getattr(runnable, "bound", runnable), loaded_classes(_GRAPH))


def _output(graph: Any, state: Any) -> Any:
    if isinstance(graph.output_channels, str) or not isinstance(state, dict):
        return state
    return {n: v for n, v in state.items() if n in (*graph.output_channels, "__interrupt__")}
