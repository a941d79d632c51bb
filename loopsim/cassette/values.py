"""Writing down what a tool returned or raised, so that a replay can hand back the same."""

from __future__ import annotations

import ast
import dataclasses
import json
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from loopsim.cassette.model import CassetteError, ToolResult

_LITERAL_ERRORS = (ValueError, SyntaxError, TypeError, MemoryError, RecursionError)
_CLASS_KEY = "__class__"


def plain_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those that a model could have given, without contexts, clients and `self`."""
    plain = {}
    for name, value in arguments.items():
        with suppress(TypeError, ValueError):
            plain[name] = json.loads(json.dumps(value))
    return plain


def with_value(run: ToolResult, value: Any) -> ToolResult:
    if isinstance(value, str):
        return replace(run, result=str.__str__(value), form="text")
    with suppress(*_LITERAL_ERRORS):
        if ast.literal_eval(repr(value)) == value:
            return replace(run, result=repr(value), form="python")
    try:
        text = json.dumps(to_jsonable_python(value), ensure_ascii=False)
    except ValueError:
        return replace(run, result=str(value), form="text")
    sample = value[0] if isinstance(value, list) and value else value
    kind = _name_of(type(sample)) if _is_record(type(sample)) else None
    return replace(run, result=text, form="json", type=kind)


def with_error(run: ToolResult, error: BaseException) -> ToolResult:
    # A KeyError quotes its argument when it is shown.
    is_key = isinstance(error, KeyError) and len(error.args) == 1 and isinstance(error.args[0], str)
    text = error.args[0] if is_key else str(error)
    result = replace(run, result=text, form="text", is_error=True, type=_name_of(type(error)))
    if not all(isinstance(each, str | int) for each in error.args):  # such as a pause for approval
        with suppress(TypeError, ValueError):
            return replace(result, error_args=json.dumps(error.args, default=_tagged))
    return result


def _tagged(record: Any) -> dict[str, Any]:
    if not _is_record(type(record)):
        raise TypeError
    return {_CLASS_KEY: _name_of(type(record)), **to_jsonable_python(record)}


def _untagged(fields: dict[str, Any]) -> Any:
    kind = _loaded_class(fields.pop(_CLASS_KEY, None))
    return kind(**fields) if kind and _is_record(kind) else fields


def value_of(result: ToolResult, as_annotated: Callable[[Any], Any]) -> Any:
    try:
        if result.form == "python":
            return ast.literal_eval(result.result)
        if result.form != "json":
            return result.result
        value = json.loads(result.result)
    except _LITERAL_ERRORS as error:
        raise CassetteError(f"a recorded result of {result.name} is malformed: {error}") from None
    kind: Any = _loaded_class(result.type)
    if kind and _is_record(kind):
        with suppress(Exception):  # the class may have changed since
            return TypeAdapter(list[kind] if isinstance(value, list) else kind).validate_python(
                value
            )
    return as_annotated(value)


def error_of(result: ToolResult) -> BaseException:
    kind, text = _loaded_class(result.type), result.result
    if kind is None or not issubclass(kind, Exception | SystemExit):
        kind = type((result.type or "RuntimeError").rpartition(":")[2], (RuntimeError,), {})
    with suppress(Exception):  # its constructor may want anything
        args = json.loads(result.error_args, object_hook=_untagged) if result.error_args else [text]
        error: BaseException = kind(*args)
        if str(error) == text or isinstance(error, KeyError) or result.error_args:
            return error
    members = {"__init__": BaseException.__init__, "__str__": lambda _: text}
    stand_in: type[BaseException] = type(kind.__name__, (kind,), members)
    return stand_in(text)


def _is_record(kind: type) -> bool:
    return issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind)


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _loaded_class(name: str | None) -> type | None:
    """A cassette is data, so it can name a class but never have a module imported."""
    module, _, path = (name or "").partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None
