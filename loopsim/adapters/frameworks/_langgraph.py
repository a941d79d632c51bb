"""Reads a compiled graph for how its author would call it: with what input, and sync or async."""

from __future__ import annotations

import gc
import inspect
import re
import typing
from collections.abc import Iterator
from contextlib import suppress
from types import CellType, FunctionType, MethodType, UnionType
from typing import Any

from loopsim.adapters.frameworks import TASK_NAMES
from loopsim.errors import UsageError

_TASK_FIELDS = {*TASK_NAMES, "topic", "request"}
_LIMIT = re.compile(r"max|limit|budget|remaining|left|threshold|deadline|timeout")
_HAS_FALLBACK = re.compile(r"""\.get\(\s*["'](\w+)["']\s*,|["'](\w+)["'] (?:not )?in state""")
_PARTS = {"Runnable", "PregelNode", "BranchSpec", "AgentMiddleware", "BaseCheckpointSaver"}
_HOOKS = (
    *("wrap_model_call", "wrap_tool_call"),
    *(f"{when}_{what}" for when in ("before", "after") for what in ("model", "agent")),
)


def first_state(graph: Any, task: str, given: dict[str, Any]) -> Any:
    """The task where the state has room for it, then blanks, then what `--arg` gives."""
    schema = getattr(getattr(graph, "builder", None), "input_schema", None)
    if schema is None:
        return given or _entrypoint_input(graph, task)
    if isinstance(graph.stream_channels_asis, str):  # the state is a bare list
        return _messages(task, list)
    hints = {n: hint for n, hint in typing.get_type_hints(schema).items() if n in graph.channels}
    texts = [name for name, hint in hints.items() if _plain(hint) is str]
    takers = [name for name in texts if name in _TASK_FIELDS]
    state: dict[str, Any] = {}
    if "messages" in hints:
        state["messages"] = _messages(task, hints["messages"])
    else:
        takers = takers or [n for n in texts if _TASK_FIELDS & set(n.split("_"))][:1] or texts[:1]
        if not takers and not given:
            fields = ", ".join(hints)
            raise UsageError(f"the graph's state has no field for the task; --arg sets {fields}")
    state |= dict.fromkeys(takers, task) | given
    missing = {n: hints[n] for n in _required(schema) if n in hints and n not in state}
    return _blanks(graph, missing) | state


def _blanks(graph: Any, hints: dict[str, Any]) -> dict[str, Any]:
    """Counters and drafts start empty. A limit is never made up, nor a fallback overridden."""
    names = [
        n for n in hints if not _LIMIT.search(n) and not hasattr(graph.channels[n], "operator")
    ]
    for part in _parts_of(graph) if names else ():
        if type(part) is FunctionType:
            with suppress(OSError):
                found = {"".join(pair) for pair in _HAS_FALLBACK.findall(inspect.getsource(part))}
                names = [name for name in names if name not in found]
    blanks: dict[str, Any] = {}
    for name in names:
        if type(None) in typing.get_args(hints[name]):
            blanks[name] = None
        elif (kind := _plain(hints[name])) in (str, int, float, bool, list, dict):
            blanks[name] = kind()
    return blanks


def _entrypoint_input(graph: Any, task: str) -> Any:
    function = next(part for part in _parts_of(graph) if hasattr(part, "func_accepts"))
    first = next(iter(inspect.signature(function.func or function.afunc).parameters.values()))
    is_list = first.name == "messages" or _plain(first.annotation) is list
    return _messages(task, first.annotation) if is_list else task


def _messages(task: str, hint: Any) -> list[Any]:
    from langchain_core.messages import HumanMessage

    item = _plain(next(iter(typing.get_args(hint)), None))
    return [{str: task, dict: {"role": "user", "content": task}}.get(item) or HumanMessage(task)]


def _plain(hint: Any) -> Any:
    if typing.get_origin(hint) in (typing.Union, UnionType):
        return _plain(typing.get_args(hint)[0])
    return typing.get_origin(hint) or hint


def _required(schema: Any) -> list[str]:
    if hasattr(schema, "__required_keys__"):
        hints = typing.get_type_hints(schema, include_extras=True)
        needed = (name for name, hint in hints.items() if "NotRequired" not in str(hint))
        return [name for name in needed if name in schema.__required_keys__]
    return [p.name for p in inspect.signature(schema).parameters.values() if p.default is p.empty]


def needs_async(graph: Any) -> bool:
    """Whether some node, tool, middleware or checkpointer works only when it is awaited."""
    return any(map(_is_async_only, _parts_of(graph)))


def _is_async_only(part: Any) -> bool:
    kind, held = type(part), getattr(part, "__dict__", {})
    if hasattr(kind, "get_tuple"):
        return kind.__name__.startswith("Async")
    if hasattr(kind, "wrap_model_call"):
        own = {n for base in kind.__mro__ if base.__name__ != "AgentMiddleware" for n in vars(base)}
        return any(f"a{hook}" in own and hook not in own for hook in _HOOKS)
    return held.get("func") is None and bool(held.get("afunc") or held.get("coroutine"))


def _parts_of(graph: Any) -> Iterator[Any]:
    """Its nodes, routers, tools, middleware, checkpointer and subgraphs, and their functions."""
    seen, queue = {id(graph)}, [graph]
    for item in queue:
        kind, inner = type(item), []
        if kind in (dict, list, tuple, CellType, MethodType):
            inner = gc.get_referents(item)
        elif kind is FunctionType:
            inner = list(item.__closure__ or ())
            yield item
        elif any(base.__name__ in _PARTS for base in kind.__mro__):
            inner = [] if hasattr(kind, "get_tuple") else gc.get_referents(item)
            yield item
        queue += [each for each in inner if id(each) not in seen]
        seen.update(map(id, inner))
