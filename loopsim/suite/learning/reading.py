"""Reads a statement as it is about to run, to see what it tests the reply against.

A tracer is told of lines, not of comparisons. So the statement's operands are worked out here from
the frame, with nothing but look-ups and pure functions: none of the target's own code is run.
"""

from __future__ import annotations

import ast
import inspect
import json
import os
import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from types import FrameType, FunctionType, MethodType
from typing import Any
from xml.etree.ElementTree import Element

from loopsim.suite.learning.leads import Leads
from loopsim.suite.learning.sight import GENERATED, Place, Sight

UNKNOWN: Any = object()
_MOST_ITEMS = 30
_PLAIN = (str, dict, list, tuple, set, frozenset, re.Match, re.Pattern, Element)
_PURE_METHODS = {"get", "keys", "values", "items", "group", "groups", "groupdict", "findtext"}
_PURE = (str, len, list, tuple, any, all, re.compile, re.escape)
_SEARCHES = ("search", "match", "fullmatch", "findall", "finditer")
_CUTS = ("split", "rsplit", "partition", "rpartition", "find", "rfind", "index", "rindex", "count")
_PARSERS = ("loads", "literal_eval", "safe_load", "raw_decode", "model_validate_json")


class _Number(float):
    """One that was read from a piece of the reply."""

    def __init__(self, piece: str) -> None:
        self.piece = piece


class InFlight(str):
    """The reply, standing for whatever object an SDK is about to hand it back in."""


@cache
def syntax_of(file: str) -> ast.Module:
    try:
        return ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])


def heads_of(statement: ast.stmt) -> list[ast.expr]:
    """The expressions of a statement, without those of any block under it."""
    return [node for node in ast.iter_child_nodes(statement) if isinstance(node, ast.expr)]


@cache
def _statements(file: str) -> dict[int, ast.stmt]:
    by_line: dict[int, ast.stmt] = {}
    waiting: list[ast.AST] = [syntax_of(file)]
    for node in waiting:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.stmt | ast.excepthandler | ast.match_case):
                waiting.append(child)
        if isinstance(node, ast.stmt) and not hasattr(node, "decorator_list"):
            last = max((head.end_lineno or 0 for head in heads_of(node)), default=0)
            for line in range(node.lineno, last + 1):
                by_line.setdefault(line, node)
    return by_line


class Reading:
    """`derived` holds the frame's variables whose values were computed from the reply."""

    def __init__(self, frame: FrameType, sight: Sight, leads: Leads, derived: set[str]) -> None:
        self._frame = frame
        self._sight = sight
        self._leads = leads
        self._derived = derived
        self._names = ChainMap({}, frame.f_locals, frame.f_globals, frame.f_builtins)
        self._returned: dict[tuple[int | None, int | None], Any] = {}
        self._on_reply = False

    def resume(self, returned: Any) -> None:
        """The call that the frame is making gives this value."""
        positions = islice(self._frame.f_code.co_positions(), self._frame.f_lasti // 2, None)
        _, line, _, column = next(positions)
        self._returned[line, column] = returned
        self.read()

    def read(self) -> None:
        file = self._frame.f_code.co_filename
        if (statement := _statements(file).get(self._frame.f_lineno)) is None:
            return
        self._leads.place = place = Place(file, statement.lineno)
        heads = heads_of(statement)
        values = [self._value(head) for head in heads if not _is_target(head)]
        match statement:
            case ast.If() | ast.While():
                self._truth(statement.test)
            case ast.For() if piece := self._piece(values[0]):
                self._leads.nested(piece, as_list=True)
            case ast.Match():
                for case in statement.cases:
                    self._case(case.pattern, values[0])
        if self._on_reply and isinstance(statement, ast.If | ast.While | ast.Match):
            self._sight.tests.add(place)
        for head in heads if self._on_reply else ():
            self._derived.update(n.id for n in ast.walk(head) if _is_target(n) and hasattr(n, "id"))

    def _piece(self, value: Any) -> str | None:
        text = self._sight.text
        holds_all = type(value) is str and len(value) > len(text) > 0 and value.endswith(text)
        return text if holds_all else self._leads.locate(value)

    def _value(self, node: ast.expr) -> Any:
        was_on_reply = self._on_reply
        try:
            value = self._evaluate(node)
        except Exception:  # as the statement itself may be about to
            value = UNKNOWN
        if isinstance(node, ast.Call | ast.Await):
            value = self._returned.get((node.end_lineno, node.end_col_offset), value)
        if type(value) is not InFlight and (self._piece(value) or self._leads.parsed(value)):
            self._on_reply = True
            self._sight.saw_whole |= value == self._sight.text
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "len":
            self._on_reply = was_on_reply  # a size is no part of a protocol
        return value

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                self._on_reply |= node.id in self._derived
                return self._names.get(node.id, UNKNOWN)
            case ast.NamedExpr():
                return self._bind(node.target, self._value(node.value))
            case ast.Attribute():
                return _attribute(self._value(node.value), node.attr)
            case ast.Subscript():
                return self._item(self._value(node.value), self._value(node.slice))
            case ast.Call():
                return self._call(node)
            case ast.Compare():
                left, right = self._value(node.left), self._value(node.comparators[0])
                self._compare(left, node.ops[0], right)
                return UNKNOWN
            case ast.GeneratorExp() | ast.ListComp() | ast.SetComp():
                return list(self._each(node.generators[0], node.elt))
            case ast.Slice():
                bounds = (node.lower, node.upper, node.step)
                return slice(*(bound and self._value(bound) for bound in bounds))
        parts = [self._value(n) for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)]
        return _combined(node, parts)

    def _bind(self, target: ast.expr, value: Any) -> Any:
        if isinstance(target, ast.Name):
            self._names[target.id] = value
        elif isinstance(target, ast.Tuple) and type(value) is tuple:
            for part, item in zip(target.elts, value, strict=False):
                self._bind(part, item)
        return value

    def _each(self, source: ast.comprehension, element: ast.expr) -> Iterator[Any]:
        items = self._value(source.iter)
        if piece := self._piece(items):
            self._leads.nested(piece, as_list=True)
        for item in islice(items, _MOST_ITEMS) if type(items) in _PLAIN[1:6] else [UNKNOWN]:
            self._bind(source.target, item)
            for condition in source.ifs:
                self._value(condition)
            yield self._value(element)

    def _item(self, holder: Any, key: Any) -> Any:
        if type(holder) is InFlight and not isinstance(key, slice):
            return holder
        self._look_up(holder, key)
        return holder[key] if type(holder) in _PLAIN else UNKNOWN

    def _look_up(self, holder: Any, key: Any) -> None:
        if self._leads.parsed(holder):
            self._leads.key(holder, key)
        elif isinstance(holder, dict | list | tuple | set | frozenset):
            if piece := self._piece(key):
                self._leads.one_of(piece, sorted(holder) if type(holder) in _PLAIN[4:] else holder)
        elif isinstance(key, str) and (piece := self._piece(holder)):
            self._leads.nested(piece)

    def _compare(self, left: Any, operator: ast.cmpop, right: Any) -> None:
        sides = (left, right), (right, left)
        if isinstance(operator, ast.In | ast.NotIn):
            if piece := self._piece(right):
                self._leads.holding(piece, left)
            else:
                self._look_up(right, left)
        elif number := next(((a, b) for a, b in sides if type(a) is _Number), None):
            if isinstance(number[1], int | float):
                self._leads.number(number[0].piece, number[1])
        elif piece := self._piece(left) or self._piece(right):
            if isinstance(left, int | float) or isinstance(right, int | float):
                self._leads.number(piece, left if isinstance(left, int | float) else right)
            else:
                self._leads.one_of(piece, (left, right))

    def _truth(self, test: ast.expr) -> None:
        """A field of the reply that is itself the condition is a flag."""
        match test:
            case ast.UnaryOp(operand=inner):
                self._truth(inner)
            case ast.Subscript(value=holder, slice=ast.Constant(str(key))) | ast.Call(
                ast.Attribute(holder, "get"), [ast.Constant(str(key)), *_]
            ):
                self._leads.flag(self._value(holder), key)

    def _case(self, pattern: ast.pattern, subject: Any) -> None:
        match pattern:
            case ast.MatchValue():
                self._compare(subject, ast.Eq(), self._value(pattern.value))
            case ast.MatchOr():
                self._case(pattern.patterns[0], subject)
            case ast.MatchSequence() if type(subject) in (list, tuple):
                for part, item in zip(pattern.patterns, subject, strict=False):
                    self._case(part, item)
            case ast.MatchMapping() if type(subject) is dict:
                for key, part in zip(map(self._value, pattern.keys), pattern.patterns, strict=True):
                    self._look_up(subject, key)
                    self._case(part, subject.get(key))

    def _call(self, node: ast.Call) -> Any:
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        owner = self._value(node.func.value) if isinstance(node.func, ast.Attribute) else UNKNOWN
        function = self._value(node.func) if owner is UNKNOWN else _attribute(owner, name)
        given = [self._value(argument) for argument in node.args]
        named = {keyword.arg: self._value(keyword.value) for keyword in node.keywords}
        if None in named:
            if piece := self._piece(named[None]):
                self._leads.nested(piece)
            self._leads.keywords(named[None], function)
            return UNKNOWN
        if name in _SEARCHES and (owner is re or type(owner) is re.Pattern):
            if owner is re:
                flags = given.pop(2) if len(given) > 2 else named.get("flags", 0)
                owner = re.compile(given.pop(0), flags)
            found = getattr(owner, name if name != "finditer" else "findall")(*given)
            if not found and (piece := self._piece(given[0])):
                self._leads.matching(piece, owner)
            return found
        if isinstance(owner, str) and hasattr(str, name):
            return self._text_method(owner, name, given, named)
        if name == "write" and (owner is os or "stdin" in ast.unparse(node.func)):
            # A shell that was started long ago is given its command.
            written = (self._names.get(n.id) for n in ast.walk(node) if isinstance(n, ast.Name))
            texts = (str(each) for each in written if type(each) in (str, bytes))
            self._sight.acts |= any(map(GENERATED.search, texts))
        if name == "get":
            self._look_up(owner, given[0])
        if type(owner) in _PLAIN and name in _PURE_METHODS:
            found = getattr(owner, name)(*given)
            return list(found) if name in ("keys", "values", "items") else found
        return self._function(function, name, owner, given)

    def _text_method(self, text: str, name: str, given: list[Any], named: dict[Any, Any]) -> Any:
        if (piece := self._piece(text)) and given:
            for each in given[0][:4] if type(given[0]) is tuple else given[:1]:
                if name in ("startswith", "removeprefix"):
                    self._leads.starting(piece, each)
                elif name == "endswith":
                    self._leads.ending(piece, each)
                elif name in _CUTS:
                    parts = given[1] if name == "split" and given[1:] else 1
                    self._leads.holding(piece, each, min(max(parts, 1), 3))
        # `format` would call an object's own methods, and `join` would use up an iterator.
        is_pure = not name.startswith("format") and all(v is None or _is_plain(v) for v in given)
        return getattr(str, name)(text, *given, **named) if is_pure else UNKNOWN

    def _function(self, function: Any, name: str, owner: Any, given: list[Any]) -> Any:
        if function is globals:
            names = self._frame.f_globals.keys() - {each.function for each in self._sight.stack}
            found = {name: self._frame.f_globals[name] for name in sorted(names)}
            return {name: value for name, value in found.items() if type(value) is FunctionType}
        if function in (getattr, hasattr):
            if word := GENERATED.search(given[1]):
                prefix = given[1][: word.start()]
                names = {n.removeprefix(prefix) for n in dir(given[0]) if n.startswith(prefix)}
                if piece := self._piece(given[1].removeprefix(prefix)):
                    self._leads.one_of(piece, sorted(n for n in names if not n.startswith("_")))
            return _attribute(given[0], given[1])
        piece = self._piece(given[0]) if given else None
        self._sight.acts |= bool(piece) and (function is exec or function is eval)
        if piece and function in (int, float):
            with suppress(ValueError):
                return _Number(piece)
            self._leads.number(piece)
        elif name in _PARSERS and isinstance(given[0], str):
            with suppress(ValueError):
                return json.loads(given[0]) if not isinstance(owner, type) else UNKNOWN
            if piece:
                self._leads.json(piece)
        if piece and name == "model_validate_json":
            self._leads.json(piece, owner.model_json_schema())
        is_pure = any(function is each for each in _PURE)
        return function(*given) if is_pure and all(map(_is_plain, given)) else UNKNOWN


def _is_target(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int) or type(value) in (list, tuple)


def _attribute(holder: Any, name: str) -> Any:
    if holder is UNKNOWN or type(holder) is InFlight:
        return holder
    found = inspect.getattr_static(holder, name, UNKNOWN)
    if inspect.ismemberdescriptor(found) or type(holder) is Element:
        return found.__get__(holder)
    is_method = type(found) is FunctionType and getattr(type(holder), name, None) is found
    return MethodType(found, holder) if is_method else found


def _combined(node: ast.expr, parts: list[Any]) -> Any:
    match node:
        case ast.Tuple() | ast.List() | ast.Set():
            return tuple(parts)
        case ast.Dict():
            return dict(zip(parts[: len(node.keys)], parts[len(node.keys) :], strict=True))
        case ast.BoolOp(ast.Or()):
            return next((part for part in parts if part not in (None, "", UNKNOWN)), parts[-1])
        case ast.Await() | ast.FormattedValue() | ast.IfExp():
            return parts[isinstance(node, ast.IfExp)]
        case ast.JoinedStr():
            return "".join(parts)
        case ast.UnaryOp(ast.USub()) if type(parts[0]) is int:
            return -parts[0]
        case ast.BinOp(op=ast.Add()) if all(map(_is_plain, parts)):
            return parts[0] + parts[1]
        case ast.BinOp(op=ast.BitOr()) if all(map(_is_plain, parts)):
            return parts[0] | parts[1]
    return UNKNOWN
