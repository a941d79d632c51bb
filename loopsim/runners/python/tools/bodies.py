"""Follows a callable through its wrappers to the function that does the work."""

from __future__ import annotations

import ast
import dis
import inspect
import linecache
import re
import textwrap
import tokenize
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from loopsim.engine.user_code import attributes_of, is_application_file, is_user_file
from loopsim.messages import ToolSpec
from loopsim.model.instances import properties_of
from loopsim.runners.python.tools.heap import closure_of

_MAX_WRAPPERS = 12
_GUARDS = (ast.Try, ast.With, ast.AsyncWith, ast.Await, ast.keyword)


def is_users(function: FunctionType) -> bool:
    return is_application_file(function.__code__.co_filename)


def body_of(item: Any, *, in_library: bool = False) -> FunctionType | None:
    """The user's function at the heart of `item`. Its decorators are left to run."""
    last = None
    for _ in range(_MAX_WRAPPERS):
        kind = type(item)
        if kind in (MethodType, staticmethod, classmethod):
            item = item.__func__
        elif issubclass(kind, partial):
            item = item.func
        elif kind is FunctionType:
            last = item if in_library or is_users(item) else last
            if (inner := _wrapped_by(item)) is None:
                break
            item = inner
        elif callable(item) and not isinstance(item, type):
            item = attributes_of(item).get("__wrapped__") or inspect.getattr_static(
                kind, "__call__"
            )
        else:
            break
    return last


def _wrapped_by(function: FunctionType) -> Any:
    if "__wrapped__" in vars(function):
        return vars(function)["__wrapped__"]
    # A decorator that does without functools.wraps passes everything on to what it closes over.
    passes_on = function.__code__.co_flags & inspect.CO_VARARGS
    if not passes_on and is_users(function):
        return None
    inner = [v for v in closure_of(function) if type(v) in (FunctionType, MethodType, partial)]
    inner = [value for value in inner if value is not function]
    return inner[0] if len(inner) == 1 and passes_on else None


def accepts(function: FunctionType, tool: ToolSpec) -> bool:
    """Whether the function has the tool's parameters. It may take them all as one value."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    declared = set(properties_of(tool.parameters))
    if declared <= set(names) and (declared or "properties" not in tool.parameters):
        return True
    needed = (
        code.co_argcount - len(function.__defaults__ or ()) - (names[:1] in (("self",), ("cls",)))
    )
    if not declared and needed <= 0:
        return True
    takes_all = re.compile(
        r"args|arguments|params|input|inputs|payload|kwargs|tool_input|ctx|context"
    )
    return bool(code.co_flags & inspect.CO_VARKEYWORDS) or (
        needed == 1 and any(takes_all.fullmatch(name) for name in names)
    )


def syntax_of(function: FunctionType) -> ast.Module | None:
    return _syntax_at(function.__code__.co_filename, function.__code__.co_firstlineno)


@cache
def _syntax_at(file: str, line: int) -> ast.Module | None:
    try:
        # Unlike `getsource`, this does not search every module for the one that holds the code.
        lines = linecache.getlines(file)[line - 1 :]
        return ast.parse(textwrap.dedent("".join(inspect.getblock(lines)))) if lines else None
    except (SyntaxError, tokenize.TokenError):
        return None


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def names_in(function: FunctionType) -> set[str]:
    return {
        name
        for code in nested_code(function.__code__)
        for name in (*code.co_names, *code.co_freevars)
    }


def referenced_by(function: FunctionType) -> list[Any]:
    """The globals and closed-over values that a function uses, and the methods that it may call."""
    names = names_in(function)
    found = [function.__globals__[name] for name in sorted(names) if name in function.__globals__]
    found += closure_of(function)
    owner = function.__globals__.get(function.__qualname__.partition(".")[0])
    for name, attribute in _attributes_read(function):
        holder = owner if name in ("self", "cls") else function.__globals__.get(name)
        is_module = isinstance(holder, ModuleType)
        if not is_module or is_user_file(vars(holder).get("__file__") or "<"):
            found.append(inspect.getattr_static(holder, attribute, None))
    return found


def _attributes_read(function: FunctionType) -> Iterator[tuple[str, str]]:
    """Each `name.attribute` in the function."""
    for code in nested_code(function.__code__):
        for first, second in pairwise(dis.get_instructions(code)):
            if second.opname in ("LOAD_ATTR", "LOAD_METHOD") and first.opname != "LOAD_ATTR":
                name = first.argval[-1] if isinstance(first.argval, tuple) else first.argval
                yield str(name), second.argval


def only_returns(function: FunctionType) -> bool:
    """Whether all that the body does is to hand back something that already exists."""
    harmless = ("RESUME", "NOP", "COPY_FREE_VARS", "RETURN_", "POP_TOP")
    loads = ("LOAD_CONST", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")
    return all(op.opname.startswith(harmless + loads) for op in dis.get_instructions(function))


def catches_all(function: FunctionType) -> bool:
    """Whether the body ends in a `try` that turns any exception into a result."""
    tree = syntax_of(function)
    statements = getattr(tree.body[0], "body", None) if tree else None
    tries = (
        [each for each in statements if isinstance(each, ast.Try)]
        if type(statements) is list
        else []
    )
    return any(
        (handler.type is None or ast.unparse(handler.type) in ("Exception", "BaseException"))
        and not any(isinstance(node, ast.Raise) for node in ast.walk(handler))
        for attempt in tries[-1:]
        for handler in attempt.handlers
    )


def has_guards(function: FunctionType) -> bool:
    """Whether the body may hold a handler or a time limit, which a fake in its place would drop."""
    nodes = ast.walk(syntax_of(function) or ast.Pass())
    return any(isinstance(node, _GUARDS) for node in nodes)
