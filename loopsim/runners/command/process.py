"""A command's process tree, seen from loopsim."""

from __future__ import annotations

import os
import pickle
import select
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple, Self

from loopsim.errors import UsageError
from loopsim.runners.command import supervisor
from loopsim.world.processes import descendants
from loopsim.world.world import World

_SUPERVISOR = (sys.executable, "-I", "-S", supervisor.__file__)
_HOME = str(Path(supervisor.__file__).parents[3])


class Usage(NamedTuple):
    cpu_seconds: float
    runnable: bool


class Process:
    """Output goes to nameless files: a pipe can fill up, and loses what Node prints last."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        stdin: str,
        world: World,
        folder: Path,
    ) -> None:
        self._name = command[0]
        (folder / "world").write_bytes(pickle.dumps([_HOME, *sys.path]) + pickle.dumps(world))
        self._resources = ExitStack()
        self._files: list[IO[bytes]] = [
            self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            for _ in range(3)
        ]
        self._files[0].write(os.fsencode(stdin))
        self._files[0].seek(0)
        descriptors = [file.fileno() for file in self._files]
        self._supervisor = subprocess.Popen(
            [*_SUPERVISOR, str(folder), *map(str, descriptors), *command],
            cwd=environment["PWD"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=descriptors,
            env=environment,
            start_new_session=True,  # Ctrl-C is for loopsim, which then ends the tree
        )
        self._resources.enter_context(self._supervisor)  # leaving closes its input, and waits

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def exit_status(self, seconds: float) -> int | None:
        """None if it is still running after that long. Ask no more once it has answered."""
        if not self._has_news(seconds):
            return None
        assert self._supervisor.stdout
        line = self._supervisor.stdout.readline().decode().strip()
        try:
            return int(line)
        except ValueError:
            raise UsageError(
                f"Cannot run {self._name}: {line or 'it could not be watched'}."
            ) from None

    def all_gone(self, seconds: float) -> bool:
        """After the exit status: whether its descendants, too, have ended within that time."""
        return self._has_news(seconds) if sys.platform == "linux" else True

    def usage(self) -> Usage:
        tree = descendants(self._supervisor.pid)
        return Usage(sum(m.cpu_seconds for m in tree), any(m.state in "RDU" for m in tree))

    def written(self) -> tuple[int, int]:
        """How many bytes have gone to standard output, and to standard error."""
        out, errors = (os.fstat(file.fileno()).st_size for file in self._files[1:])
        return out, errors

    def output(self, since: tuple[int, int] = (0, 0)) -> tuple[str, str]:
        out, errors = (
            os.pread(file.fileno(), max(0, end - start), start).decode(errors="replace")
            for file, start, end in zip(self._files[1:], since, self.written(), strict=True)
        )
        return out, errors

    def _has_news(self, seconds: float) -> bool:
        poll = select.poll()
        assert self._supervisor.stdout
        poll.register(self._supervisor.stdout, select.POLLIN)
        return bool(poll.poll(seconds * 1000))
