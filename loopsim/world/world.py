"""The world as plain data, and how a process enters it. `builder` makes one for each suite."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from loopsim.world import processes
from loopsim.world.paths import is_under

if TYPE_CHECKING:
    from loopsim.trace import WorldKind
    from loopsim.world.seccomp import Filter

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm")


class World(NamedTuple):
    kind: WorldKind
    scratch: str  # it holds a folder for each run, with the run's own files in `files`
    projects: tuple[str, ...] = ()
    private: tuple[str, ...] = ()  # writes under these succeed, and vanish
    shared: tuple[str, ...] = ()  # writes under these are real
    hosts: tuple[str, ...] = ()
    recording: bool = False
    opened: bool = False  # by an option, or for a recording
    uses_network: bool = False  # the machine's own, as far as the gate allows
    filter: Filter | None = None

    @property
    def has_kernel(self) -> bool:
        return self.kind not in ("python", "none")

    @property
    def is_sealed(self) -> bool:
        return self.has_kernel and not self.opened

    @property
    def is_gated(self) -> bool:
        return bool(self.filter and self.filter.gated)

    @property
    def cache(self) -> str:
        """A folder that the runs of a command share, for what only makes them start sooner."""
        return os.path.join(self.scratch, "cache")

    @property
    def copies_files(self) -> bool:
        return self.kind != "namespaces"

    def enter(self, folder: str, *, forks_runs: bool = False) -> str:
        """Seal this process, which must have one thread. Returns the folder of its own files."""
        files = os.path.realpath(os.path.join(folder, "files"))
        if self.filter:
            self.filter.load(self.scratch)
        self._confine(folder, files, self.scratch if forks_runs else folder)
        return files

    def enter_again(self, folder: str, earlier_files: str) -> str:
        """For a run that was forked from a process inside: take its writes no further."""
        files = os.path.realpath(os.path.join(folder, "files"))
        files = files if self.copies_files else earlier_files
        self._confine(folder, files, folder)
        return files

    def _confine(self, folder: str, files: str, mine: str) -> None:
        processes.adopt_orphans()
        own = [mine, *filter(os.path.exists, [self.cache])]
        if self.is_gated:
            link = os.path.join(self.scratch, f"pid-{os.getpid()}")
            with suppress(FileNotFoundError):
                os.unlink(link)
            os.symlink(folder, link)
        if self.kind == "namespaces":
            from loopsim.world import namespaces

            os.mkdir(os.path.join(folder, "layers"))
            sockets = [host for host in self.hosts if host[0] == "/" and os.path.exists(host)]
            shared = (*own, *self.shared, *sockets)
            namespaces.enter(folder, (*self.private, files), shared, network=self.uses_network)
        elif self.kind == "landlock":
            devices = filter(os.path.exists, DEVICES)
            _restrict_with_landlock((*own, files, *map(_existing, self.shared), *devices))
        elif self.kind == "macos":
            self._restrict_with_seatbelt(
                folder, (*own, files, *map(_existing, self.shared), "/dev")
            )

    def may_write(self, path: str, *own: str) -> bool:
        places = (*own, *self.shared, *DEVICES, *(() if self.copies_files else self.private))
        return is_under(path, places) or path.startswith(("/dev/std", "/dev/fd/"))

    def _restrict_with_seatbelt(self, folder: str, writable: tuple[str, ...]) -> None:
        import nono_py as nono

        rights = nono.CapabilitySet()
        rights.allow_path("/", nono.AccessMode.READ)
        for path in writable:
            allow = rights.allow_path if os.path.isdir(path) else rights.allow_file
            allow(path, nono.AccessMode.READ_WRITE)
        if not (self.hosts or self.recording):  # it cannot tell one host from another
            rights.block_network()
            for name in os.listdir(folder):
                if name.startswith("port-"):
                    rights.allow_localhost_port(int(name.removeprefix("port-")))
        nono.apply(rights)


def _existing(path: str) -> str:
    """To make a path, a run needs the folder above it."""
    return path if os.path.exists(path) else _existing(os.path.dirname(path))


def _restrict_with_landlock(writable: tuple[str, ...]) -> None:
    from landlock import FSAccess, Ruleset

    harmless = FSAccess.EXECUTE | FSAccess.READ_FILE | FSAccess.READ_DIR | FSAccess.IOCTL_DEV
    writing = FSAccess.all() & ~harmless
    rules = Ruleset(writing)
    for path in writable:
        rules.allow(path, rules=writing if os.path.isdir(path) else writing & FSAccess.all_file())
    rules.apply()
    os.close(rules._fd)
