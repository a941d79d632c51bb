"""Tells whether a function only builds a value, so that running it for real does no harm."""

from __future__ import annotations

import ast
import builtins
import inspect
from types import FunctionType
from typing import Any

from loopsim.runners.python.tools.bodies import syntax_of

_BUILTINS = (dict, list, tuple, set, str, int, bool, len, next, reversed, isinstance, print)
_READS = {"get", "items", "keys", "values", "lower", "upper", "strip"}
_ACTS = (
    *(ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom, ast.With, ast.AsyncWith, ast.Await),
    *(ast.Delete, ast.Raise, ast.AugAssign, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
)


def is_inert(function: FunctionType, data_classes: tuple[type, ...]) -> bool:
    """It may read its arguments and make `data_classes`. In any doubt the answer is no."""
    tree = syntax_of(function)
    definition = tree.body[0] if tree else None
    if not isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    nodes = [node for statement in definition.body for node in ast.walk(statement)]
    code = function.__code__
    assigned = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    parameters = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    outer = vars(builtins) | function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)

    def is_harmless(called: ast.expr) -> bool:
        if isinstance(called, ast.Attribute):
            return called.attr in _READS and _root(called) in parameters - assigned - {"self"}
        if not isinstance(called, ast.Name) or called.id in assigned | parameters:
            return False
        value: Any = outer.get(called.id)
        return any(value is each for each in (*_BUILTINS, *data_classes))

    return not any(
        isinstance(node, _ACTS)
        or (isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.Call) and not is_harmless(node.func))
        for node in nodes
    )


def _root(node: ast.expr) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
