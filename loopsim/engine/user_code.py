"""Tells the user's own code from libraries, the standard library and loopsim."""

from __future__ import annotations

import os
import sys
import sysconfig
from collections import Counter
from contextlib import suppress
from functools import cache
from types import FrameType, ModuleType
from typing import Any

from loopsim.adapters.frameworks import all_frameworks
from loopsim.trace import Frame

_LOOPSIM = os.path.dirname(os.path.dirname(os.path.realpath(__file__))) + os.sep
_STDLIB = os.path.realpath(sysconfig.get_path("stdlib")) + os.sep
_PROGRAMS = os.path.realpath(sysconfig.get_path("scripts"))
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
# What a model request passes through on its way out, below any loop.
_CLIENTS = (
    *("openai", "anthropic", "google", "boto3", "botocore", "aiobotocore", "ollama", "cohere"),
    *("httpx", "httpx2", "httpcore", "httpcore2", "requests", "urllib3", "aiohttp", "websockets"),
)
_DECORATOR_FRAMES = 3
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


def find_application(frame: FrameType | None) -> None:
    """Note the installed package that runs the loop, from the stack of a model request.

    That is what the user's code has called, down to a client or to a framework with an adapter.
    """
    called: list[FrameType] = []
    while frame and frame.f_code is not _boundary[0] and not is_user_file(frame.f_code.co_filename):
        called.insert(0, frame)
        frame = frame.f_back
    frameworks = (package for each in all_frameworks() for package in each.packages)
    below = {*_CLIENTS, *(package.partition(".")[0] for package in frameworks)}
    packages: Counter[str] = Counter()
    for each in called:
        package, file = (
            each.f_globals.get("__name__", "").partition(".")[0],
            each.f_code.co_filename,
        )
        if any(part in file for part in _INSTALLED) and not file.startswith(_LOOPSIM):
            if package in below or (package not in packages and _is_handed_messages(each)):
                break
            packages[package] += 1
    # A command-line library may be above it, and a decorator's few frames below.
    deep = [package for package, frames in packages.items() if frames > _DECORATOR_FRAMES]
    for package in deep[-1:] or list(packages)[:1]:
        module = sys.modules[package]
        _application.extend(path + os.sep for path in getattr(module, "__path__", ()))
        is_application_file.cache_clear()


def _is_handed_messages(frame: FrameType) -> bool:
    """Whoever keeps the conversation runs the loop, so what is handed it is only a client."""
    passed_on = frame.f_locals.get("kwargs")
    is_wrapper = isinstance(passed_on, dict) and not {"messages", "model"}.isdisjoint(passed_on)
    code = frame.f_code
    return is_wrapper or "messages" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def is_user_module(name: str) -> bool:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return isinstance(file, str) and is_user_file(file)


def may_preload(name: str) -> bool:
    """Not the user's module, nor the application's where a script may prepare for its import."""
    main, file = (
        getattr(sys.modules.get(n), "__dict__", {}).get("__file__") for n in ("__main__", name)
    )
    is_script = main and is_user_file(main) and os.path.dirname(main) != _PROGRAMS
    return not (
        isinstance(file, str) and (is_application_file if is_script else is_user_file)(file)
    )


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
