"""The progress bar, and files that commands write."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from loopsim.errors import UsageError

INTERRUPTED = 130  # the shell's status for Ctrl-C


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int, str], None]]:
    """Yields `show(done, total, what)`. Nothing is drawn unless standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total, what: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(label, total=None)
        yield lambda done, total, what: progress.update(
            task, completed=done, total=total, description=what
        )


def check_writable(*files: Path | None) -> None:
    """Before the work is done, so that a mistyped path does not waste it."""
    for file in filter(None, files):
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot write {file}: {error.strerror}.") from None
        if file.is_dir():
            raise UsageError(f"Cannot write {file}: it is a folder.")


def write_file(file: Path, text: str) -> None:
    try:
        file.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}.") from None
