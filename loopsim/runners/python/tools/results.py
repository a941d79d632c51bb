"""Gives a fake tool's result the type that the real tool would have returned."""

from __future__ import annotations

import ast
import collections.abc
import copy
import inspect
import json
import typing
from collections.abc import Callable
from functools import cached_property, partial
from random import Random
from types import FunctionType
from typing import Any

from loopsim.messages import JsonSchema
from loopsim.model.instances import Instance, fields
from loopsim.model.words import marked
from loopsim.runners.python.tools.bodies import syntax_of
from loopsim.runners.python.tools.shaping import Pliant, with_text

_PROBE = "73000000"
_KNOWN_BY = 20  # characters
_WRAPPERS: tuple[Any, ...] = (
    *(collections.abc.Iterator, collections.abc.Generator, collections.abc.Awaitable),
    *(collections.abc.AsyncIterator, collections.abc.AsyncGenerator),
)
_TEXT: JsonSchema = {"type": "string"}
_WENT_WELL = {"ok": True, "success": True, "returncode": 0, "exit_code": 0}
_BY_CONSTANT = {bool: "boolean", int: "integer", float: "number"}


class ResultShape:
    """From the return annotation, or else from what the body's last `return` spells out."""

    def __init__(
        self,
        function: FunctionType | None = None,
        as_result: Callable[[Any, str], Any] | None = None,
        *,
        pliant: bool = False,
    ) -> None:
        self._from_text: Callable[[str], Any] | None = Pliant if pliant else None
        self._keeps_defaults = False
        self._schema = _TEXT
        self._as_result = as_result or (lambda value, text: value)
        self._convert: Callable[[Any], Any] = lambda value: value
        self._as_json = False
        annotation = _annotation(function) if function else str
        if function and annotation in (inspect.Signature.empty, Any, dict, dict[str, Any], str):
            returned = _last_return(function)
            if isinstance(returned, ast.Call) and ast.unparse(returned.func) == "json.dumps":
                self._as_json, returned = True, returned.args[0] if returned.args else None
            if self._as_json or annotation is not str:
                self._schema = _schema_of(returned)
            if isinstance(returned, ast.Tuple) and annotation is not str and not self._as_json:
                self._convert = tuple
        if self._schema is _TEXT and annotation not in (inspect.Signature.empty, Any, str):
            self._follow(annotation)

    @classmethod
    def of_schema(cls, schema: JsonSchema | None) -> ResultShape:
        shape = cls()
        shape._schema = schema or _TEXT
        return shape

    def like(self, own: Any) -> ResultShape:
        """The shape of a value that the tool's own code has returned."""
        shape = copy.copy(self)
        shape._from_text = lambda text: with_text(own, text)
        shape._as_result = lambda value, text: value
        return shape

    @cached_property
    def carries_marker(self) -> bool:
        return _PROBE in repr(self.make(marked(Random(0), _PROBE), _PROBE))

    def _follow(self, annotation: Any) -> None:
        from pydantic import TypeAdapter

        try:
            adapter = TypeAdapter(annotation)
            self._schema, self._convert = adapter.json_schema(), adapter.validate_python
            self._keeps_defaults = True
        except Exception:  # a type that we cannot make; the control run finds out if text will do
            return

    def make(self, text: str, marker: str | None) -> Any:
        if self._from_text:
            return self._as_result(self._from_text(text), text)
        value = text if self._schema is _TEXT else self._instance(text, marker)
        value = json.dumps(value) if self._as_json else self._typed(value, text)
        return self._as_result(value, text)

    def _instance(self, text: str, marker: str | None) -> Any:
        """The least that holds the text: an optional field is filled only to make room for it."""
        if _is_open_object(self._schema):
            return {"detail": text}
        kinds = fields(self._schema, into_arrays=True)
        roomy = [name for name, each in kinds if each[0].get("type") == "string"]
        spare = dict.fromkeys([name for name in roomy if "err" not in name][:1], text)
        number = int(marker) if marker and marker.isdigit() else None
        attempts: list[dict[str, Any]] = [{"sparse": True}, {"sparse": True, "fixed": spare}]
        for how in (*attempts[: 2 * self._keeps_defaults], {"number": number}):
            parts = iter([text])  # only the first string is as long as the step asks
            words = partial(next, parts, text[:60])
            value = Instance(self._schema, Random(marker), text=words, steady=True, **how).build()
            if text[:_KNOWN_BY] in str(value):
                break
        if isinstance(value, dict):
            value |= {n: v for n, v in _WENT_WELL.items() if n in value and self._keeps_defaults}
        return value

    def exactly(self, value: Any) -> Any:
        """A result that the user or the scenario has spelt out."""
        is_text = isinstance(value, str)
        typed = value if is_text and self._convert is tuple else self._typed(value, value)
        return self._as_result(typed, value if is_text else json.dumps(value))

    def _typed(self, value: Any, otherwise: Any) -> Any:
        try:
            return self._convert(value)
        except Exception:  # the user's validators may raise anything
            return otherwise


def _is_open_object(schema: JsonSchema) -> bool:
    takes_text = schema.get("additionalProperties") in (True, _TEXT)
    return takes_text and not schema.get("properties")


def _annotation(function: FunctionType) -> Any:
    annotation = function.__annotations__.get("return", inspect.Signature.empty)
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, function.__globals__)
        except Exception:  # it names something that exists only for type checkers
            return inspect.Signature.empty
    if typing.get_origin(annotation) in _WRAPPERS and typing.get_args(annotation):
        return typing.get_args(annotation)[0]
    return type(None) if annotation is None else annotation


def _last_return(function: FunctionType) -> ast.expr | None:
    if (tree := syntax_of(function)) is None:
        return None
    handlers = [node for node in ast.walk(tree) if isinstance(node, ast.ExceptHandler)]
    on_error = {inner for handler in handlers for inner in ast.walk(handler)}
    returns = [n for n in ast.walk(tree) if isinstance(n, ast.Return) and n not in on_error]
    return max(returns, key=lambda node: node.lineno).value if returns else None


def _schema_of(node: ast.expr | None, depth: int = 0) -> JsonSchema:
    match node:
        case ast.Dict():
            properties = {
                key.value: _schema_of(value, depth + 1)
                for key, value in zip(node.keys, node.values, strict=True)
                if isinstance(key, ast.Constant) and isinstance(key.value, str)
            }
            if depth == 0 and all("const" in schema for schema in properties.values()):
                properties["detail"] = {"type": "string"}  # room for the marker
            return {"type": "object", "properties": properties}
        case ast.List():
            return {"type": "array", "items": _schema_of(next(iter(node.elts), None), depth + 1)}
        case ast.ListComp():
            return {"type": "array", "items": _schema_of(node.elt, depth + 1)}
        case ast.Tuple():
            return {"type": "array", "prefixItems": [_schema_of(e, depth + 1) for e in node.elts]}
        case ast.Constant(value=bool() | None) if depth:
            return {"const": node.value}
        case ast.Constant(value=str(word)) if depth and word in ("ok", "success", "sent", "done"):
            return {"const": word}
        case ast.Constant() if depth and type(node.value) in _BY_CONSTANT:
            return {"type": _BY_CONSTANT[type(node.value)]}
    return _TEXT
