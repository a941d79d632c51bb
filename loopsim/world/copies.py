"""A private copy of the project, for machines that cannot put a layer over it.

The copy of `/a/b` is `FILES/root/a/b`. What is large, or beside the project, is only a link to
the original, so its size costs nothing. A copy is used by one run after another, and is put
right in between.
"""

from __future__ import annotations

import itertools
import os
import shutil
import stat
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress

from loopsim.world.paths import is_under

_MOST_ENTRIES, _MOST_BYTES = 500, 32 * 2**20
_MOST_NEIGHBOURS = 100
_INSTALLED = ("node_modules", "site-packages", "__pycache__", ".git")


def copy_of(path: str, files: str) -> str:
    return os.path.join(files, "root", os.path.splitdrive(path)[1].lstrip(os.sep)).rstrip(os.sep)


def link(original: str, place: str) -> None:
    with suppress(OSError):  # Windows may allow none, and the original is then found by its path
        os.symlink(original, place)


def copy_projects(projects: Iterable[str], files: str, shared: Collection[str]) -> None:
    """From the top down, until the allowance is spent."""
    entries_left, bytes_left = _MOST_ENTRIES, _MOST_BYTES
    queue = deque(path for path in projects if not is_under(path, shared))
    for project in queue:
        os.makedirs(copy_of(project, files), exist_ok=True)
    for project in queue:  # so that `../data` is still found
        for name in _names_in(parent := os.path.dirname(project), _MOST_NEIGHBOURS):
            link(os.path.join(parent, name), copy_of(os.path.join(parent, name), files))
    while queue:
        folder = queue.popleft()
        for name in _names_in(folder):
            path = os.path.join(folder, name)
            copy = copy_of(path, files)
            with suppress(OSError):
                status = os.lstat(path)
                is_ours = path in shared or is_under(files, [path])
                if stat.S_ISREG(status.st_mode) and status.st_size <= bytes_left and not is_ours:
                    bytes_left -= status.st_size
                    shutil.copy2(path, copy)
                elif stat.S_ISDIR(status.st_mode) and not is_ours and _is_the_users_own(path):
                    size = len(_names_in(path, entries_left + 1))
                    if size <= entries_left:
                        entries_left -= size
                        os.mkdir(copy)
                        queue.append(path)
            if not os.path.lexists(copy):
                link(path, copy)


def _names_in(folder: str, most: int | None = None) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entry.name for entry in itertools.islice(entries, most))
    return []


def _is_the_users_own(folder: str) -> bool:
    is_environment = os.path.exists(os.path.join(folder, "pyvenv.cfg"))
    return not (is_environment or os.path.basename(folder) in _INSTALLED or os.path.ismount(folder))


def bring_out(shared: Iterable[str], files: str) -> None:
    """An `--allow-write` path that did not exist had no link, so it may have been made here."""
    for path in shared:
        copy = copy_of(path, files)
        if os.path.exists(copy) and os.path.realpath(copy) == copy:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            if os.path.isdir(copy):
                shutil.copytree(copy, path, dirs_exist_ok=True)
            else:
                shutil.copy2(copy, path)


def restore(source: str, copy: str) -> None:
    """Make `copy` like `source` again, touching only what differs."""
    with os.scandir(source) as originals, os.scandir(copy) as present:
        wanted = {entry.name: entry for entry in originals}
        found = {entry.name: entry for entry in present}
    for name, entry in list(found.items()):
        if name not in wanted or _state(entry) != _state(wanted[name]):
            remove(found.pop(name).path)
    for name, entry in wanted.items():
        place = os.path.join(copy, name)
        if entry.is_dir(follow_symlinks=False):
            if name not in found:
                os.mkdir(place)
                shutil.copymode(entry.path, place)
            restore(entry.path, place)
        elif name not in found and (entry.is_symlink() or entry.is_file()):
            shutil.copy2(entry.path, place, follow_symlinks=False)


def _state(entry: os.DirEntry[str]) -> object:
    if entry.is_symlink():
        return os.readlink(entry.path)
    status = entry.stat()
    return (
        status.st_mode if entry.is_dir() else (status.st_mode, status.st_size, status.st_mtime_ns)
    )


def remove(path: str) -> None:
    """Whatever is there, even a folder that a run has made read-only."""
    with suppress(OSError):
        if os.path.islink(path) or not os.path.isdir(path):
            return os.unlink(path)
        os.chmod(path, 0o700)
        for name in os.listdir(path):
            remove(os.path.join(path, name))
        os.rmdir(path)
