"""Makes up what a target asks for: the task in the type that it takes, and names, keys and ids."""

from __future__ import annotations

import dataclasses
import inspect
import os
import re
import typing
from collections import abc
from collections.abc import Callable, Mapping
from contextlib import suppress
from inspect import Parameter
from random import Random
from types import UnionType
from typing import Any

from loopsim.adapters.frameworks import TASK_NAMES
from loopsim.messages import JsonSchema
from loopsim.model.instances import Instance, branches, fields, required_of

_TASK_FIELDS = (*TASK_NAMES, "text", "content", "user_message", "msg", "topic", "request", "q")
_MESSAGE_LISTS = ("messages", "history", "chat_history", "conversation")
_KEY = re.compile(r"(\w+_)?(key|token|secret)")
_MODEL = re.compile(r"(llm_)?model(_name|_id)?")
_LABEL = re.compile(r"(\w+_)?(id|name|user|session|role)|system(_prompt|_message)?|instructions?")
_CLIENTS = ("OpenAI", "AsyncOpenAI", "Anthropic", "AsyncAnthropic")
_SOME_TEXT = "loopsim"
UNKNOWN = Parameter.empty


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    """With annotations that are written as text looked up, where they can be."""
    found = []
    for parameter in inspect.signature(function).parameters.values():
        hint = parameter.annotation
        if isinstance(hint, str):
            hint = UNKNOWN
            with suppress(Exception):  # it names something that exists only for type checkers
                hint = eval(parameter.annotation, _scope_of(function))
        found.append(parameter.replace(annotation=_unwrapped(hint)))
    return found


def as_task(parameter: Parameter, task: str) -> Any:
    """The task as text, as a conversation's first message, or in a field of a record."""
    hint, messages = parameter.annotation, [{"role": "user", "content": task}]
    if _is_record(hint):
        return _record(hint, task)
    if _is_list(parameter):
        item = _unwrapped(next(iter(typing.get_args(hint)), None))
        is_model = _is_record(item) and not item.__module__.startswith("langchain_core.")
        return [task] if item is str else [_record(item, task)] if is_model else messages
    return loose_body(task) if (typing.get_origin(hint) or hint) is dict else task


def takes_task(parameter: Parameter) -> bool:
    return parameter.name in TASK_NAMES or parameter.name == "messages"


def made_up(parameter: Parameter, function: Callable[..., Any]) -> Any:
    """A value that cannot change a verdict, or `UNKNOWN`. A limit is never made up."""
    hint, name, scope = parameter.annotation, parameter.name, _scope_of(function)
    if name in _MESSAGE_LISTS:
        return []
    if hint is str or hint is UNKNOWN:
        clients = _clients_in(scope)
        if _KEY.fullmatch(name):
            return os.environ.get("OPENAI_API_KEY", _SOME_TEXT)  # the run's dummy
        if _MODEL.fullmatch(name):
            return "claude-sonnet-4-5" if "anthropic" in repr(clients) else "gpt-4o"
        if name == "client" and clients:
            wants_async = inspect.iscoroutinefunction(function) or _has_async_method(function)
            return min(clients, key=lambda kind: ("Async" in kind.__name__) != wants_async)()
        return _SOME_TEXT if _LABEL.fullmatch(name) else UNKNOWN
    if inspect.isclass(hint) and hint.__module__ not in ("builtins", "pathlib", "typing"):
        with suppress(Exception):  # a client, or settings, that can be made in the same way
            needed = [p for p in parameters_of(hint) if is_required(p)]
            values = {p.name: made_up(p, function) for p in needed}
            if all(value is not UNKNOWN for value in values.values()):
                return hint(**values)
    return UNKNOWN


def is_required(parameter: Parameter) -> bool:
    variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return parameter.default is Parameter.empty and parameter.kind not in variadic


def filled(schema: JsonSchema, task: str, given: Mapping[str, Any]) -> Any:
    """The least that the schema allows, with the task in the likeliest field."""
    kinds = {name: each[0].get("type") for name, each in fields(schema, into_arrays=True)}
    top = branches(schema, schema)[0]
    needed = [name for name in required_of(top) if kinds.get(name) == "string"]
    named = [name for name in _TASK_FIELDS if kinds.get(name) == "string"]
    others = [name for name in needed if not _LABEL.fullmatch(name) and not _MODEL.fullmatch(name)]
    takers = [name for name in named if name in needed] or named or others or needed
    fixed: dict[str, Any] = dict.fromkeys(takers[:1], task) | {"role": "user"}
    fixed |= {name: "gpt-4o" for name in needed if _MODEL.fullmatch(name)}
    if kinds.get("messages") == "array" and takers[:1] in ([], ["content"]):
        fixed["messages"] = [{"role": "user", "content": task}]
    value = Instance(schema, Random(0), text=lambda: _SOME_TEXT, fixed=fixed, sparse=True).build()
    return value | dict(given) if isinstance(value, dict) else value


def loose_body(task: str) -> dict[str, Any]:
    """For code that declares no fields, the task under each name that it may look for."""
    return dict.fromkeys(_TASK_FIELDS, task) | {"messages": [{"role": "user", "content": task}]}


def _record(kind: Any, task: str) -> Any:
    from pydantic import TypeAdapter

    if typing.is_typeddict(kind):  # before Python 3.12, pydantic refuses the standard library's
        hints = typing.get_type_hints(kind)
        kind = dataclasses.make_dataclass("Fields", [(n, hints[n]) for n in kind.__required_keys__])
        return dataclasses.asdict(_record(kind, task))
    adapter = TypeAdapter(kind)
    return adapter.validate_python(filled(adapter.json_schema(), task, {}))


def _is_record(hint: Any) -> bool:
    is_model = inspect.isclass(hint) and hasattr(hint, "model_fields")
    return is_model or dataclasses.is_dataclass(hint) or typing.is_typeddict(hint)


def _is_list(parameter: Parameter) -> bool:
    hint = parameter.annotation
    if hint is UNKNOWN:
        return parameter.name in _MESSAGE_LISTS
    return (typing.get_origin(hint) or hint) in (list, abc.Sequence, abc.Iterable)


def _unwrapped(hint: Any) -> Any:
    """Of a union, text if it allows text, and otherwise its first member."""
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, UnionType, typing.Annotated):
        return str if str in members else _unwrapped(members[0])
    return hint


def _scope_of(function: Any) -> dict[str, Any]:
    module = inspect.getmodule(inspect.unwrap(function))
    return vars(module) if module else {}


def _clients_in(scope: Mapping[str, Any]) -> list[Any]:
    holders = [scope, *(vars(scope[name]) for name in ("openai", "anthropic") if name in scope)]
    return [holder[name] for holder in holders for name in _CLIENTS if name in holder]


def _has_async_method(kind: Any) -> bool:
    return inspect.isclass(kind) and any(map(inspect.iscoroutinefunction, vars(kind).values()))
