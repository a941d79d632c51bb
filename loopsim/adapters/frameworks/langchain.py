"""LangGraph and LangChain."""

from __future__ import annotations

import gc
import inspect
import re
import typing
from collections.abc import Iterator
from types import CellType, FunctionType, MethodType, UnionType
from typing import Any, ClassVar

from loopsim.adapters.frameworks import (
    TASK_NAMES,
    FoundTool,
    Framework,
    Launch,
    Recovery,
    loaded_classes,
)
from loopsim.contract import ToolKind
from loopsim.errors import UsageError

_GRAPH = ("langgraph.pregel:Pregel",)
_COMMAND = ("langgraph.types:Command",)
_HANDOFF_PARTS = (
    *_COMMAND,
    "langgraph.types:Send",
    *(f"langchain_core.messages.{m.lower()}:{m}Message" for m in ("AI", "Human", "System", "Tool")),
)
_TASK_FIELDS = (*TASK_NAMES, "topic", "request")
_LIMIT = re.compile(r"max|limit|budget|remaining|left|threshold|deadline|timeout")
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
        stream = graph.astream if _needs_async(graph) else graph.stream
        steps = stream(
            _first_state(graph, launch.task, given), stream_mode="values", subgraphs=True, **options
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
    if code is None or "Command" not in (*code.co_names, *code.co_freevars):
        return False
    keywords = (word for each in code.co_consts if isinstance(each, tuple) for word in each)
    return "goto" in keywords or re.search("transfer|hand_?off", name) is not None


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


def _first_state(graph: Any, task: str, given: dict[str, Any]) -> Any:
    """The task where the state has room for it, and a blank for each field that is only kept."""
    from langchain_core.messages import HumanMessage

    schema = getattr(getattr(graph, "builder", None), "input_schema", None)
    if schema is None:  # an @entrypoint
        return given or task
    if isinstance(graph.stream_channels_asis, str):  # the state is a bare list of messages
        return [HumanMessage(task)]
    hints = typing.get_type_hints(schema)
    fields = {name: _plain(hint) for name, hint in hints.items() if name in graph.channels}
    texts = [name for name, kind in fields.items() if kind is str and name not in given]
    takers = [name for name in texts if name in _TASK_FIELDS]
    takers = takers or [n for n in texts if set(n.split("_")) & set(_TASK_FIELDS)][:1]
    state: dict[str, Any] = {}
    if "messages" in fields:
        item = _plain(next(iter(typing.get_args(hints["messages"])), None))
        as_dict = {"role": "user", "content": task}
        state["messages"] = [{str: task, dict: as_dict}.get(item) or HumanMessage(task)]
    elif not (takers := takers or texts[:1]) and not given:
        raise UsageError(
            f"the graph's state has no field for the task; set {', '.join(fields)} with --arg"
        )
    state |= dict.fromkeys(takers, task)
    for name in _required(schema):
        kind, reduces = fields.get(name), hasattr(graph.channels.get(name), "operator")
        if name not in state and not reduces and not _LIMIT.search(name):
            if type(None) in typing.get_args(hints[name]):
                state[name] = None
            elif kind in (str, int, float, bool, list, dict):
                state[name] = kind()
    return state | given


def _plain(hint: Any) -> Any:
    if typing.get_origin(hint) in (typing.Union, UnionType):
        return _plain(typing.get_args(hint)[0])
    return typing.get_origin(hint) or hint


def _required(schema: Any) -> list[str]:
    if hasattr(schema, "__required_keys__"):
        hints = typing.get_type_hints(schema, include_extras=True)
        return [
            n for n in hints if n in schema.__required_keys__ and "NotRequired" not in str(hints[n])
        ]
    parameters = inspect.signature(schema).parameters.values()
    return [p.name for p in parameters if p.default is p.empty]


def _needs_async(graph: Any) -> bool:
    """Whether some node, tool, middleware or checkpointer works only when it is awaited."""
    seen, queue = {id(graph)}, [graph]
    for item in queue:
        kind = type(item)
        if kind is FunctionType:
            parts = list(item.__closure__ or ())
        elif kind in (dict, list, tuple, CellType, MethodType):
            parts = gc.get_referents(item)
        elif any(base.__name__ in _GRAPH_PARTS for base in kind.__mro__):
            if _is_async_only(item):
                return True
            parts = [] if hasattr(item, "get_tuple") else gc.get_referents(item)
        else:
            continue
        queue += [part for part in parts if id(part) not in seen]
        seen.update(map(id, parts))
    return False


_GRAPH_PARTS = {"Runnable", "PregelNode", "AgentMiddleware", "BaseCheckpointSaver", "_TaskFunction"}
_HOOKS = (
    *("wrap_model_call", "wrap_tool_call"),
    *(f"{when}_{what}" for when in ("before", "after") for what in ("model", "agent")),
)


def _is_async_only(item: Any) -> bool:
    kind, held = type(item), getattr(item, "__dict__", {})
    if hasattr(kind, "get_tuple"):
        return kind.__name__.startswith("Async")
    if hasattr(kind, "wrap_model_call"):
        own = {n for base in kind.__mro__ if base.__name__ != "AgentMiddleware" for n in vars(base)}
        return any(f"a{hook}" in own and hook not in own for hook in _HOOKS)
    return held.get("func") is None and bool(held.get("afunc") or held.get("coroutine"))
