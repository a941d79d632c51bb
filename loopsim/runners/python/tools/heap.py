"""The live objects that a tool could be: the user's functions, tool objects and lookup tables."""

from __future__ import annotations

import gc
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from loopsim.adapters.frameworks import loaded_classes, loaded_frameworks
from loopsim.engine.user_code import (
    attributes_of,
    is_user_file,
    is_user_module,
    user_modules,
    walk_stack,
)

_TOOL_LIKE = re.compile(r"Tool$")
_TABLE_DEPTH = 3
_MAX_TABLE = 2_000


@dataclass
class Census:
    functions: list[FunctionType] = field(default_factory=list)
    classes: list[type] = field(default_factory=list)
    objects: list[Any] = field(default_factory=list)  # tool objects, and the user's own instances


_frozen = Census()


def freeze(only: list[Any] | None = None) -> None:
    """Count what is loaded, then hide it from the collector, so that forks share its pages."""
    global _frozen
    _frozen = take_census(only)
    user_modules()
    gc.freeze()


def take_census(only: list[Any] | None = None) -> Census:
    live = gc.get_objects() if only is None else only
    tool_classes = tuple(c for f in loaded_frameworks() for c in loaded_classes(f.tool_classes))
    kinds = set(map(type, live))
    metaclasses = {kind for kind in kinds if type in kind.__mro__}
    wanted = {kind for kind in kinds - metaclasses if _may_be_tool(kind, tool_classes)}
    found = Census(_frozen.functions[:], _frozen.classes[:], _frozen.objects[:])
    for item in live:
        kind = type(item)
        if kind is FunctionType:
            if is_user_file(item.__code__.co_filename):
                found.functions.append(item)
        elif kind in wanted:
            found.objects.append(item)
        elif kind in metaclasses and _is_users(item):
            found.classes.append(item)
    return found


def _is_users(kind: type) -> bool:
    module = vars(kind).get("__module__")
    return isinstance(module, str) and is_user_module(module)


def _may_be_tool(kind: type, tool_classes: tuple[type, ...]) -> bool:
    by_class = any(base in tool_classes for base in kind.__mro__)
    return by_class or _is_users(kind) or _TOOL_LIKE.search(kind.__name__) is not None


def tables(census: Census) -> list[dict[Any, Any]]:
    """The dicts that the user's modules, classes, objects and running functions hold."""
    holders: list[Iterable[Any]] = [
        *(vars(module).values() for module in user_modules().values()),
        *(vars(kind).values() for kind in census.classes),
        *(attributes_of(item).values() for item in census.objects if _is_users(type(item))),
        *(closure_of(function) for function in census.functions),
        *(
            f.f_locals.values()
            for top in sys._current_frames().values()
            for f in walk_stack(top)[0]
        ),
    ]
    found: dict[int, dict[Any, Any]] = {}
    level = [value for holder in holders for value in list(holder)]
    for _ in range(_TABLE_DEPTH):
        parents, level = level, []
        for value in parents:
            if (
                issubclass(type(value), dict)
                and len(value) <= _MAX_TABLE
                and id(value) not in found
            ):
                if "__name__" not in value:  # a module's namespace is no table of tools
                    found[id(value)] = value
                    level += value.values()
            elif type(value) in (list, tuple) and len(value) <= _MAX_TABLE:
                level += value
    return list(found.values())


def closure_of(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet filled
            yield cell.cell_contents
