"""Sends Python's file operations to the run's copy of the project.

The working folder is the copy, but paths made from `__file__`, or worked out at import, name the
original or an earlier copy. A write also turns whatever is only a link there into a real copy.
"""

from __future__ import annotations

import builtins
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from types import SimpleNamespace
from typing import Any

from loopsim.world.copies import copy_of, link
from loopsim.world.paths import is_under
from loopsim.world.world import World

WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_READERS = ("stat", "lstat", "access", "listdir", "readlink")
# For each function that changes something, which of its arguments are paths.
_WRITERS = {
    **dict.fromkeys(("mkdir", "rmdir", "remove", "unlink", "truncate", "mkfifo"), (0,)),
    **dict.fromkeys(("chmod", "chown", "utime", "setxattr"), (0,)),
    **dict.fromkeys(("rename", "replace", "link"), (0, 1)),
    "symlink": (1,),
}
_readlink, _listdir = os.readlink, os.listdir


class Redirect:
    def __init__(self, world: World, files: str) -> None:
        self._world = world
        self._first = self.files = files
        self._copying = False
        self._file_finder = next(h for h in sys.path_hooks if "FileFinder" in repr(h))

    def place(self, path: Any, *, writing: bool) -> Any:
        """Where the operation is to be done. A path that is none of our business is unchanged."""
        if self._copying or not isinstance(path, str | bytes | os.PathLike) or not path:
            return path
        found = name = os.path.abspath(os.fsdecode(path))
        root = copy_of(os.sep, self.files)
        if is_under(name, [self._first]):
            found = self.files + name.removeprefix(self._first)
        if is_under(found, [root]):
            original = found.removeprefix(root) or os.sep
            own = self._find(original, writing)
            found = own or (found if _links_to(found, original) else original)
        elif is_under(name, self._world.private) and not is_under(name, [self._world.scratch]):
            found = self._find(name, writing) or name
        return path if found == name else os.fsencode(found) if isinstance(path, bytes) else found

    def _find(self, original: str, writing: bool) -> str | None:
        """Its place in the copy, unless the original still stands for it."""
        if is_under(original, self._world.shared):
            return original
        copy = copy_of(original, self.files)
        self._copying = True
        try:
            if writing and is_under(original, self._world.private):
                self._make_own(original)
            return copy if writing or self._is_own(original) else None
        finally:
            self._copying = False

    def _is_own(self, original: str) -> bool:
        """Whether the copy has it, or has lost it: a folder that is there in full says which."""
        for path in _from_the_top(original):
            copy = copy_of(path, self.files)
            if _links_to(copy, path):
                return False
            if not os.path.lexists(copy):
                return self._is_whole(os.path.dirname(path))
        return self._is_whole(original) or not os.path.isdir(original)

    def _is_whole(self, folder: str) -> bool:
        """The project's folders are. Those above it, such as /tmp, hold only what was written."""
        return is_under(folder, self._world.projects) or not os.path.isdir(folder)

    def _make_own(self, original: str) -> None:
        for path in _from_the_top(original):
            copy, parent = copy_of(path, self.files), os.path.dirname(path)
            if _links_to(copy, path):
                os.unlink(copy)
            elif os.path.lexists(copy) or self._is_whole(parent):
                continue
            with suppress(OSError):
                if not os.path.isdir(path):
                    shutil.copy2(path, copy)
                    continue
                os.mkdir(copy)
                for name in _listdir(path) if self._is_whole(path) else ():
                    link(os.path.join(path, name), os.path.join(copy, name))

    def install(self) -> None:
        for name in _READERS:
            self._patch(os, name, (0,), lambda *_, **__: False)
        for name, positions in _WRITERS.items():
            self._patch(os, name, positions, lambda *_, **__: True)
        self._patch(os, "open", (0,), lambda _, flags, *__, **___: bool(flags & WRITING))
        self._patch(io, "open", (0,), lambda _, mode="r", *__, **___: bool({*mode} & {*"wax+"}))
        builtins.open = io.open
        self._patch(os, "chdir", (0,), self._is_in_a_project)
        os.scandir = self._scanning(os.scandir)
        sys.path_hooks.insert(0, self._finder_for)
        with suppress(ImportError):
            import sqlite3

            self._patch(sqlite3.dbapi2, "connect", (0,), lambda *_, **__: True)
            sqlite3.connect = sqlite3.dbapi2.connect

    def _is_in_a_project(self, path: Any) -> bool:
        """Only there is a folder's copy whole enough to work in."""
        name = "" if isinstance(path, int) else os.path.abspath(os.fsdecode(path))
        return is_under(name.removeprefix(copy_of(os.sep, self.files)), self._world.projects)

    def _finder_for(self, folder: str) -> Any:
        """Code comes from the original if it is there, so that reports name the real file."""
        root = copy_of(os.sep, self.files)
        if not is_under(copy := os.path.abspath(folder), [root]):
            raise ImportError
        ours, original = self._file_finder(copy), self._file_finder(copy.removeprefix(root))
        return SimpleNamespace(find_spec=lambda *a: original.find_spec(*a) or ours.find_spec(*a))

    def _patch(
        self, module: Any, name: str, positions: tuple[int, ...], writes: Callable[..., bool]
    ) -> None:
        if (real := getattr(module, name, None)) is None:
            return

        @wraps(real)
        def redirected(*args: Any, **options: Any) -> Any:
            relative = any(key.endswith("dir_fd") and options[key] is not None for key in options)
            if len(args) > positions[-1] and not relative and not _is_special(args[0]):
                writing = writes(*args, **options)
                args = tuple(
                    self.place(each, writing=writing) if at in positions else each
                    for at, each in enumerate(args)
                )
            return real(*args, **options)

        # Like the built-in, it must not turn into a method when a class stores it.
        setattr(module, name, replacement := staticmethod(redirected))
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if real in able:
                able.add(replacement)

    def _scanning(self, scandir: Callable[..., Any]) -> Any:
        def redirected(path: Any = ".") -> Any:
            place = self.place(path, writing=False)
            if place is path:
                return scandir(path)
            with scandir(place) as entries:
                return _Entries([_Entry(each, os.path.join(path, each.name)) for each in entries])

        os.supports_fd.add(replacement := staticmethod(redirected))
        return replacement


def _is_special(name: Any) -> bool:
    return isinstance(name, str) and name.startswith((":memory:", "file:"))


def _from_the_top(path: str) -> list[str]:
    parts = path.rstrip(os.sep).split(os.sep)
    return [os.sep.join(parts[:count]) or os.sep for count in range(1, len(parts) + 1)]


def _links_to(copy: str, original: str) -> bool:
    try:
        return _readlink(copy) == original
    except OSError:
        return False


class _Entry:
    """An entry of the copy, under the path by which its folder was asked for."""

    def __init__(self, entry: os.DirEntry[Any], path: Any) -> None:
        self._entry, self.path = entry, path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def __fspath__(self) -> Any:
        return self.path

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._entry.is_dir() and (follow_symlinks or not self.is_symlink())


class _Entries(Iterator[_Entry]):
    def __init__(self, entries: list[_Entry]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> _Entries:
        return self

    def close(self, *_: object) -> None:
        """Nothing is held open."""

    __exit__ = close
