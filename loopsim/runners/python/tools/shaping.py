"""Results for a loop that wants more of them than the tool's source shows."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from enum import Enum
from typing import Any

from loopsim.engine.user_code import attributes_of

_SETBACK = re.compile(r"err|fail|except|den(y|ied)|cancel|timed|truncat|next|more|done|finish|^_")
_STATUS = re.compile(r"(return|exit)_?code")
_MAX_DEPTH = 5


class Pliant(str):
    """Text that is also whatever is asked of it: each key, attribute and call gives itself.

    Only what would tell of a setback, or of more to fetch, is missing.
    """

    __slots__ = ()

    def get(self, key: Any, default: Any = None) -> Any:
        return default if _SETBACK.search(str(key)) else self[key]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return self if (key.stop or 0) < 100 else Pliant(super().__getitem__(key))
        return None if _SETBACK.search(str(key)) else 0 if _STATUS.fullmatch(str(key)) else self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __contains__(self, key: Any) -> bool:
        is_key = str(key).isidentifier() and str(key).islower() and not _SETBACK.search(str(key))
        return is_key or str(key) in str(self)

    def __call__(self, *_: Any, **__: Any) -> Pliant:
        return self

    def __iter__(self) -> Iterator[Pliant]:
        yield self

    def __format__(self, _: str) -> str:
        return str(self)

    def items(self) -> list[tuple[str, Pliant]]:
        return [("detail", self)]


def with_text(value: Any, text: str) -> Any:
    """A copy of a tool's own result, with `text` in place of its longest piece of text."""
    if hasattr(value, "columns") and hasattr(value, "assign"):  # a data frame
        worded = [n for n in value.columns if value[n].dtype.kind == "O" and isinstance(n, str)]
        return (value if len(value) else value.reindex([0])).assign(**{[*worded, "note"][0]: text})
    if places := list(_texts_in(value, ())):
        return _replaced(value, max(places, key=lambda place: len(place[1]))[0], text)
    if type(value) is dict:
        return value | {"detail": text}
    return [text] if value == [] else text if value is None else value


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value[:1] if isinstance(value, list) else value))
    held = {} if callable(value) or isinstance(value, Enum) else attributes_of(value)
    return {name: part for name, part in held.items() if not name.startswith("_")}


def _texts_in(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], str]]:
    if isinstance(value, str) and not isinstance(value, Enum):
        yield path, value
    elif len(path) < _MAX_DEPTH:
        for key, part in _parts(value).items():
            if not re.search(r"^(status|type|role|name|(\w+_)?id)$", str(key)):
                yield from _texts_in(part, (*path, key))


def _replaced(value: Any, path: tuple[Any, ...], text: str) -> Any:
    if not path:
        return text
    key, part = path[0], _replaced(_parts(value)[path[0]], path[1:], text)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)([*value[:key], part, *value[key + 1 :]])
    value = copy.copy(value)
    if isinstance(value, dict | list):
        value[key] = part
    else:
        object.__setattr__(value, key, part)
    return value
