"""Tells the user's own code from libraries, the standard library and loopsim."""

from __future__ import annotations

import os
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from types import FrameType, ModuleType
from typing import Any

from loopsim.trace import Frame

_LOOPSIM = os.path.dirname(os.path.dirname(os.path.realpath(__file__))) + os.sep
_STDLIB = os.path.realpath(sysconfig.get_path("stdlib")) + os.sep
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_own_roots: list[str] = []
_application: list[str] = []  # where its package is
_library_modules: set[str] = set()  # remembered, so that a fork need not touch each one again


def claim(path: str) -> None:
    """Count this file or folder as the user's, even where it is installed like a library."""
    _own_roots.append(os.path.realpath(path))
    is_user_file.cache_clear()
    is_application_file.cache_clear()
    _library_modules.clear()


_real_folder = cache(os.path.realpath)


@cache
def is_user_file(filename: str) -> bool:
    if filename.startswith("<"):
        return False
    folder, name = os.path.split(filename)
    path = os.path.join(_real_folder(folder), name)
    if any(path == root or path.startswith(root + os.sep) for root in _own_roots):
        return True
    return not path.startswith((_LOOPSIM, _STDLIB)) and not any(p in path for p in _INSTALLED)


@cache
def is_application_file(filename: str) -> bool:
    """The user's own code, or that of the installed application which it starts."""
    return is_user_file(filename) or filename.startswith(tuple(_application))


def is_user_module(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return isinstance(file, str) and is_user_file(file)


def user_modules() -> dict[str, ModuleType]:
    new = sys.modules.keys() - _library_modules
    own = sorted(filter(is_user_module, new))
    _library_modules.update(new - {"__main__", *own})
    return {name: sys.modules[name] for name in own}


def walk_stack(frame: FrameType | None) -> tuple[list[FrameType], int]:
    """The application's frames, outermost first, and the depth of the whole stack."""
    own, depth = [], 0
    while frame is not None:
        code = frame.f_code
        if code is _boundary[0]:
            break
        if is_application_file(code.co_filename):
            own.append(frame)
        frame, depth = frame.f_back, depth + 1
    return own[::-1], depth


_boundary: list[object] = [None]


def hide_callers() -> None:
    """Leave the calling function and its callers out of stacks: they are not the target's."""
    _boundary[0] = sys._getframe(1).f_code


def describe(frame: FrameType) -> Frame:
    return Frame(frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name)


def attributes_of(item: Any) -> dict[str, Any]:
    """What an object holds, read without running any of its code."""
    found: dict[str, Any] = (
        dict(zip(getattr(type(item), "_fields", ()), item, strict=False))
        if isinstance(item, tuple)
        else {}
    )
    with suppress(AttributeError):
        found |= object.__getattribute__(item, "__dict__")
    for kind in type(item).__mro__:
        slots = vars(kind).get("__slots__", ())
        for name in [slots] if isinstance(slots, str) else slots:
            with suppress(AttributeError):
                if not name.startswith("__"):
                    found[name] = object.__getattribute__(item, name)
    return found
