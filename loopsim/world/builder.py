"""Finds the best world that the machine offers, and gives each run its place in it."""

from __future__ import annotations

import itertools
import os
import shutil
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

from loopsim import secrets
from loopsim.errors import UsageError
from loopsim.options import Options
from loopsim.trace import Blocked, WorldKind
from loopsim.world import bytecode, copies
from loopsim.world.paths import is_under, outermost
from loopsim.world.seccomp import Filter, mailbox
from loopsim.world.world import World

_KINDS: tuple[WorldKind, ...] = ("namespaces", "landlock", "macos", "python")
_MARKS_OF_A_PROJECT = (".git", "pyproject.toml", "package.json")
_TEMPORARY = ("/tmp", "/var/tmp")


class Builder:
    """It belongs to loopsim's own process. `folder_for_run` may be called from many threads."""

    def __init__(
        self,
        options: Options,
        on_block: Callable[[Path, Blocked], None],
        *,
        target_files: Iterable[Path] = (),
        recording: bool = False,
        for_command: bool = False,
    ) -> None:
        starts = (Path.cwd(), *(file.resolve().parent for file in target_files))
        self.scratch = Path(tempfile.mkdtemp(prefix="loopsim-")).resolve()
        self._numbers = itertools.count()
        self._spare_copies: list[Path] = []
        self._lock = threading.Lock()
        wanted = World(
            "python",
            str(self.scratch),
            projects=outermost(map(_project_of, starts)),
            shared=outermost(map(os.path.realpath, options.allow_write)),
            hosts=tuple(options.allow_host),
            recording=recording,
            opened=bool(recording or options.allows_real_io or options.allow_write),
            uses_network=bool(recording or options.allow_host or for_command),
        )
        self.world = _best(wanted)
        self._copies_home = for_command
        if for_command:
            os.mkdir(self.world.cache)
            self.world = self.world if self.world.has_kernel else self.world._replace(kind="none")
        secrets.remember(options.env, folders=[*starts, *map(Path, self.world.projects)])
        self._gate = None
        if self.world.is_gated:
            from loopsim.world.gate import Gate

            self._gate = Gate(self.world, on_block)

    def close(self) -> None:
        if gate := self._gate:
            self._gate = None
            gate.close()
        for folder in self.scratch.glob("*/bytecode"):
            bytecode.install(folder.parent)
        copies.remove(str(self.scratch))

    def new_folder(self) -> Path:
        folder = self.scratch / f"{next(self._numbers):06}"
        folder.mkdir()
        return folder

    def furnished_folder(self) -> Path:
        """With an empty home, and a copy of the project if the world needs one."""
        folder = self.new_folder()
        for name in ("home", "tmp"):
            (folder / "files" / name).mkdir(parents=True)
        if self.world.copies_files:
            copies.copy_projects(self.world, str(folder / "files"), with_home=self._copies_home)
        return folder

    @cached_property
    def _untouched(self) -> Path:
        return self.furnished_folder()

    @contextmanager
    def folder_for_run(self, forked_from: Path | None = None) -> Iterator[Path]:
        """Its files are as a server's import left them, or else as they were before any run."""
        copy = None
        if self.world.copies_files:
            with self._lock:
                source = forked_from or self._untouched
                copy = self._spare_copies.pop() if self._spare_copies else self.new_folder()
            copies.restore(str(source / "files"), str(copy))
            folder = self.new_folder()
            copies.link(str(copy), str(folder / "files"))
        else:
            folder = self.new_folder() if forked_from else self.furnished_folder()
        try:
            yield folder
        finally:
            bytecode.install(folder)
            shutil.rmtree(folder, ignore_errors=True)
            if copy:
                copies.bring_out(self.world.shared, str(copy))
                self._spare_copies.append(copy)


def _project_of(start: Path) -> str:
    for folder in (start, *start.parents[:-1]):
        if any((folder / mark).exists() for mark in _MARKS_OF_A_PROJECT) and folder != Path.home():
            return str(folder)
    return str(start)


def _best(wanted: World) -> World:
    """LOOPSIM_WORLD names the best kind to try, so that each can be seen on one machine."""
    best = os.environ.get("LOOPSIM_WORLD") or _KINDS[0]
    if best not in _KINDS:
        raise UsageError(f"LOOPSIM_WORLD must be one of {', '.join(_KINDS)}, not {best!r}.")
    projects = wanted.projects
    usual = (*_TEMPORARY, tempfile.gettempdir(), os.path.expanduser("~"), sys.prefix)
    others = [os.path.realpath(path) for path in usual if os.access(path, os.W_OK)]

    def private(folders: Iterable[str]) -> tuple[str, ...]:
        return outermost(path for path in folders if not is_under(path, wanted.shared))

    copying = wanted._replace(private=private([*projects, *others]))
    kinds = _KINDS[_KINDS.index(best) :]
    if sys.platform == "darwin" and "macos" in kinds and find_spec("nono_py"):
        return copying._replace(kind="macos")
    candidates = []
    # Only what exists can be mounted, and an --allow-write path may be still to come.
    if (
        sys.platform == "linux"
        and "namespaces" in kinds
        and all(map(os.path.exists, wanted.shared))
    ):
        from loopsim.world.namespaces import mount_points

        # A folder with a mount inside it cannot have a layer put over it.
        crowded = {str(parent) for point in mount_points() for parent in Path(point).parents}
        if crowded.isdisjoint(projects) and all(map(_is_all_ours, projects)):
            for more in ({*others, "/dev/shm"} - crowded, ()):
                layered = (*private(more), *private(projects))
                candidates.append(wanted._replace(kind="namespaces", private=layered))
    if sys.platform == "linux" and "landlock" in kinds:
        candidates.append(copying._replace(kind="landlock"))
    for gated in (True,) if wanted.uses_network else (True, False):
        for candidate in candidates:
            if found := _working_filter(candidate._replace(scratch=""), gated):
                return candidate._replace(filter=found)
    return copying


def _is_all_ours(project: str) -> bool:
    """In a user namespace, no layer can take a write to what another user or group owns."""
    with suppress(OSError), os.scandir(project) as entries:
        statuses = [entry.stat(follow_symlinks=False) for entry in itertools.islice(entries, 100)]
        owners = {(status.st_uid, status.st_gid) for status in statuses}
        return os.geteuid() == 0 or owners <= {(os.geteuid(), os.getegid())}
    return False


@cache
def _working_filter(world: World, gated: bool) -> Filter | None:
    """Only trying shows it: Ubuntu grants a user namespace, and then refuses all use of it."""
    try:
        found = Filter.compile(gated=gated, in_namespaces=not world.copies_files)
    except (ImportError, RuntimeError, OSError):  # libseccomp is missing, or too old
        return None
    with tempfile.TemporaryDirectory(prefix="loopsim-") as name, mailbox(name, "bind"):
        scratch = os.path.realpath(name)
        for folder in ("server", "run"):
            os.makedirs(f"{scratch}/{folder}/files")
        if (pid := fork()) == 0:
            try:
                world = world._replace(scratch=scratch, filter=found)
                files = world.enter(f"{scratch}/server", forks_runs=True)
                world.enter_again(f"{scratch}/run", files)
                os._exit(0)
            finally:
                os._exit(1)
        return found if os.waitpid(pid, 0)[1] == 0 else None


_forking = threading.Lock()


def fork() -> int:
    """A copy of this process with one thread, though libraries would restart theirs in it."""
    with _forking, warnings.catch_warnings():
        # Python warns that other threads, such as xdist's, are left behind. That is expected.
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
        parent, start = os.getpid(), threading.Thread.start

        def start_in_parent(self: threading.Thread) -> None:
            if os.getpid() == parent:
                start(self)

        threading.Thread.start = start_in_parent  # type: ignore[method-assign]
        try:
            return os.fork()
        finally:
            threading.Thread.start = start  # type: ignore[method-assign]
