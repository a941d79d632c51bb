"""The progress bar, and files that commands write."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loopsim import stored

if TYPE_CHECKING:
    from rich.console import Console

    from loopsim.suite.schedule import OnProgress

write_file = stored.write_atomically
INTERRUPTED = 130  # the shell's status for Ctrl-C
_SECONDS_BETWEEN_LINES = 5.0


class Interruption:
    """Makes SIGTERM, which is how CI cancels a job, wind the work up as Ctrl-C does."""

    def __init__(self) -> None:
        self.status = INTERRUPTED
        signal.signal(signal.SIGTERM, self._terminate)

    def _terminate(self, number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # `timeout` sends it twice
        self.status = 128 + number
        raise KeyboardInterrupt


@contextmanager
def progress_bar(label: str) -> Iterator[OnProgress]:
    """Yields `show(done, total, what)`. In a log, a line now and then stands in for the bar."""
    if not sys.stderr.isatty():
        yield _ProgressLines(label)
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(label, total=None)

        def show(done: int, total: int, what: Any) -> None:
            if isinstance(what, str):
                progress.update(task, completed=done, total=total, description=what)
            else:
                _show_guards(what, progress.console)

        yield show


class _ProgressLines:
    def __init__(self, label: str) -> None:
        print(f"loopsim: {label}", file=sys.stderr)
        self._next = 0.0

    def __call__(self, done: int, total: int, what: Any) -> None:
        if not isinstance(what, str):
            from rich.console import Console

            _show_guards(what, Console(stderr=True))
        elif time.monotonic() >= self._next:
            self._next = time.monotonic() + _SECONDS_BETWEEN_LINES
            print(f"loopsim: {done}/{total} done", file=sys.stderr)


def _show_guards(guards: Any, console: Console) -> None:
    from loopsim.report.terminal import print_guards
    from loopsim.verdict.report import Report

    print_guards(Report(target="", seed=0, guards=guards), console)
    console.print()


def check_writable(*files: Path | None) -> None:
    """Before the work is done, so that a mistyped path does not waste it."""
    for file in filter(None, files):
        stored.check_writable(file)
