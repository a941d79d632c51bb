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
from loopsim.world.world import World

_PROJECT_ALLOWANCE, _HOME_ALLOWANCE = (500, 32 * 2**20), (200, 2 * 2**20)  # entries, and bytes
_MOST_NEIGHBOURS = 100
_NEVER_COPIED = ("node_modules", "site-packages", "__pycache__", ".git", ".ssh", ".gnupg")


def copy_of(path: str, files: str) -> str:
    return os.path.join(files, "root", os.path.splitdrive(path)[1].lstrip(os.sep)).rstrip(os.sep)


def link(original: str, place: str) -> None:
    with suppress(OSError):  # Windows may allow none, and the original is then found by its path
        os.symlink(original, place)


def copy_projects(world: World, files: str, *, with_home: bool) -> None:
    for project in world.projects:
        _copy_from_the_top(project, files, world.shared, *_PROJECT_ALLOWANCE)
    if with_home and not is_under(
        home := os.path.realpath(os.path.expanduser("~")), world.projects
    ):
        os.makedirs(copy_of(os.path.join(home, ".cache"), files), exist_ok=True)
        _copy_from_the_top(home, files, world.shared, *_HOME_ALLOWANCE)
    for parent in map(os.path.dirname, world.projects):  # so that `../data` is still found
        for name in _names_in(parent, _MOST_NEIGHBOURS):
            link(os.path.join(parent, name), copy_of(os.path.join(parent, name), files))


def _copy_from_the_top(
    top: str, files: str, shared: Collection[str], entries_left: int, bytes_left: int
) -> None:
    """Level by level, until the allowance is spent. What has been copied already is left."""
    queue = deque([] if is_under(top, shared) else [top])
    while queue:
        os.makedirs(copy_of(folder := queue.popleft(), files), exist_ok=True)
        for name in _names_in(folder):
            copy = copy_of(path := os.path.join(folder, name), files)
            if os.path.lexists(copy):
                continue
            with suppress(OSError):
                status = os.lstat(path)
                is_ours = path in shared or is_under(files, [path])
                if stat.S_ISREG(status.st_mode) and status.st_size <= bytes_left and not is_ours:
                    bytes_left -= status.st_size
                    shutil.copy2(path, copy)
                    continue
                if stat.S_ISDIR(status.st_mode) and not is_ours and _is_the_users_own(path):
                    size = len(_names_in(path, entries_left + 1))
                    if size <= entries_left:
                        entries_left -= size
                        queue.append(path)
                        continue
            link(path, copy)


def _names_in(folder: str, most: int | None = None) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entry.name for entry in itertools.islice(entries, most))
    return []


def _is_the_users_own(folder: str) -> bool:
    is_environment = os.path.exists(os.path.join(folder, "pyvenv.cfg"))
    is_foreign = os.path.basename(folder) in _NEVER_COPIED or os.path.ismount(folder)
    return not (is_environment or is_foreign)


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
