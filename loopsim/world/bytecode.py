"""Gets libraries' byte code out of the world: without it, every import takes seconds."""

from __future__ import annotations

import marshal
import os
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path

from loopsim.engine.user_code import is_user_file
from loopsim.errors import UsageError
from loopsim.stored import write_atomically


def collect(own_file: Callable[[], str]) -> None:
    """In the run: append what the import system would have cached to the run's own file."""

    def set_data(self: SourceFileLoader, path: str, data: bytes, **_: object) -> None:
        if not is_user_file(self.path):
            with suppress(OSError), open(own_file(), "ab") as file:
                file.write(marshal.dumps((path, bytes(data))))

    SourceFileLoader.set_data = set_data  # type: ignore[method-assign, assignment]


def install(folder: Path) -> None:
    """Outside the run: put each where Python would have."""
    with suppress(OSError, EOFError, ValueError), open(folder / "bytecode", "rb") as file:
        os.unlink(file.name)
        while True:
            path, data = marshal.load(file)
            with suppress(UsageError):
                if path.endswith(".pyc"):
                    write_atomically(path, data, durable=False)
