"""Who holds what in a live process: what a target can reach, and where an object is stored."""

from __future__ import annotations

import contextvars
import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import setitem
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from loopsim.engine.user_code import attributes_of, is_user_file, user_modules

_TEST_RUNNER = ("_pytest", "pluggy")  # its objects lead to every test in the session
_REWRITTEN = "@pytest_ar"  # pytest puts this name in each test module

Place = tuple[Any, Callable[[Any], object]]  # what is there now, and how to put another there


def reachable_from(roots: list[Any]) -> dict[int, Any]:
    """By id. The user's modules are followed, also through a later import; libraries' are not.

    A test module holds many agents, so only the names that a function uses are followed there.
    """
    own = user_modules()
    whole = {id(vars(module)) for module in own.values() if _REWRITTEN not in vars(module)}
    fence = _namespaces() - whole | {id(sys.modules)}
    found: dict[int, Any] = {}
    level = [*roots, *contextvars.copy_context().values()]
    while level:
        fresh = {id(x): x for x in level if id(x) not in found and id(x) not in fence}
        closed = set(filter(_is_dead_end, set(map(type, fresh.values()))))
        items = [item for item in fresh.values() if type(item) not in closed]
        found |= fresh
        level = gc.get_referents(*items)
        for item in items:
            if type(item) is FunctionType and is_user_file(item.__code__.co_filename):
                level += _named_by(item, own)
            elif type(item) is ModuleType and _REWRITTEN in vars(item):
                level += vars(item).values()
    return found


def _is_dead_end(kind: type) -> bool:
    return kind is FrameType or str(vars(kind).get("__module__")).startswith(_TEST_RUNNER)


def _named_by(function: FunctionType, modules: dict[str, ModuleType]) -> list[Any]:
    words, codes = set(), [function.__code__]
    for code in codes:
        words |= {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    names = function.__globals__
    package = names.get("__package__")
    imported = [modules[name] for w in words for name in (w, f"{package}.{w}") if name in modules]
    return imported + [names[name] for name in (names if "globals" in words else words & {*names})]


def _namespaces() -> set[int]:
    modules = list(sys.modules.values())
    return {id(part) for m in modules if type(m) is ModuleType for part in gc.get_referents(m)}


def texts_holding(part: str, live: list[Any]) -> tuple[list[str], list[Any]]:
    """Those strings, and the dicts of plain values, which the collector does not list."""
    held = gc.get_referents(*live)
    loose = [item for item in held if type(item) is dict and not gc.is_tracked(item)]
    held += gc.get_referents(*loose)
    return [item for item in held if type(item) is str and part in item], loose


def places_of(
    items: Sequence[Any], live: list[Any], also: Iterable[Any] = (), *, in_modules: bool = True
) -> list[Place]:
    """Everywhere in the process that one of these is stored and can be replaced."""
    if not items:
        return []
    owners = [item for item in live if issubclass(type(item), FunctionType | type)]
    skipped = set() if in_modules else _namespaces()
    # A class's dict is changed through the class, which has caches to drop.
    skipped |= {id(gc.get_referents(vars(k))[0]) for k in owners if type(k) is not FunctionType}
    holders = [each for each in gc.get_referrers(*items) if id(each) not in skipped]
    return list(places_in(items, [*owners, *also, *(h for h in holders if h is not items)]))


def places_in(items: Sequence[Any], holders: Iterable[Any]) -> Iterator[Place]:
    ids = set(map(id, items))
    for holder in holders:
        kind = type(holder)
        pairs: Iterable[tuple[Any, Any]]
        put: Any
        if kind is FunctionType:
            pairs, put = enumerate(holder.__defaults__ or ()), _set_default
        elif issubclass(kind, type):
            pairs, put = vars(holder).items(), type.__setattr__
        elif ids.isdisjoint(map(id, gc.get_referents(holder))):
            continue
        elif kind in (dict, list):
            pairs, put = holder.items() if kind is dict else enumerate(holder), setitem
        elif kind is CellType:
            pairs, put = [("cell_contents", holder.cell_contents)], setattr
        elif kind is staticmethod:
            pairs, put = [(None, holder.__func__)], _set_static
        elif kind is partial:
            pairs, put = [(None, holder.func)], _set_partial
        elif issubclass(kind, tuple):
            continue
        else:
            pairs, put = attributes_of(holder).items(), object.__setattr__
        yield from [(value, partial(put, holder, key)) for key, value in pairs if id(value) in ids]


def _set_default(function: FunctionType, index: int, value: Any) -> None:
    defaults = function.__defaults__ or ()
    function.__defaults__ = (*defaults[:index], value, *defaults[index + 1 :])


def _set_static(method: Any, _: None, function: Any) -> None:
    method.__init__(function)


def _set_partial(bound: Any, _: None, function: Any) -> None:
    bound.__setstate__((function, bound.args, bound.keywords, vars(bound)))
