"""`loopsim bench`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from loopsim.cli import flags
from loopsim.cli.output import Interruption, check_writable, progress_bar, write_file
from loopsim.cli.parsing import Word
from loopsim.errors import UsageError

Targets = Annotated[
    list[str] | None,
    Word(
        "",
        "TARGET",
        "As for run; or TARGET@VENV, to run it in another environment; or a saved "
        "report.json. Without one, the targets of [tool.loopsim], or else the example loops.",
    ),
]


@flags.with_options(but=("baseline", "junit", "max_dollars"))
def bench(targets: Targets = None, *, given: flags.Given) -> None:
    """Compare the guard coverage of several targets, side by side.

    Exits with 2 if a target or a scenario could not be judged, and otherwise with 0, whatever the
    scores.
    """
    json_file, html, markdown = (given.pop(name, None) for name in ("json", "html", "markdown"))
    _check_files([json_file, html, markdown], targets or [])
    from rich.console import Console

    from loopsim.bench import formats
    from loopsim.bench.scores import Comparison, Entry, compare
    from loopsim.bench.targets import line_up
    from loopsim.config import Plan, Project

    Plan.of(None, given)  # a bad flag is no fault of any one target
    waiting = line_up(flags.what_to_run(targets), Project.find(Path.cwd()), given)
    entries: list[Entry] = []
    interruption = Interruption()
    try:
        for number, each in enumerate(waiting, 1):
            with progress_bar(f"target {number} of {len(waiting)}") as show:
                entries.append(each if isinstance(each, Entry) else each.run(show))
    except KeyboardInterrupt:
        if not entries:
            raise SystemExit(interruption.status) from None
    comparison = compare(entries, interrupted=len(entries) < len(waiting))
    formats.print_comparison(comparison, Console())
    for file, render in (
        (json_file, Comparison.to_json),
        (html, formats.as_html),
        (markdown, formats.as_markdown),
    ):
        if file:
            write_file(file, render(comparison))
    raise SystemExit(interruption.status if comparison.interrupted else comparison.exit_code)


def _check_files(files: list[Path | None], targets: list[str]) -> None:
    taken = {Path(target).resolve() for target in targets}
    for file in filter(None, files):
        if file.resolve() in taken:
            raise UsageError(f"Cannot write {file}: it has another use in this command.")
        taken.add(file.resolve())
    check_writable(*files)


COMMANDS = {"bench": bench}
