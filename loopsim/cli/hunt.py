"""`loopsim hunt`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from loopsim.cli import flags
from loopsim.cli.output import INTERRUPTED, check_writable, progress_bar, write_file
from loopsim.cli.parsing import Word

Out = Annotated[Path, Word("--out", "DIR", "Where findings are saved. [loopsim-findings]")]
Budget = Annotated[
    int | None,
    Word("--budget", "N", "How much to try, in short runs. [360; 200 for a framework]"),
]
TimeLimit = Annotated[
    float | None, Word("--time-limit", "SECONDS", "Give up after this much real time. [600]")
]


@flags.with_options(but=("k", "scenarios", "max_dollars", "baseline", "junit", "html", "markdown"))
def hunt(
    target: flags.Targets = None,
    out: Out = Path("loopsim-findings"),
    budget: Budget = None,
    time_limit: TimeLimit = None,
    *,
    given: flags.Given,
) -> None:
    """Search for a runaway, shrink it, and save it as a scenario.

    Exits with 1 if anything was found, with 2 if the hunt could not be carried out in full, and
    otherwise with 0.
    """
    json_file = given.pop("json", None)
    check_writable(json_file)
    from loopsim.hunt import TIME_LIMIT, hunt_plan

    plan = flags.one_plan(target, given)
    seconds = TIME_LIMIT if time_limit is None else time_limit
    try:
        with progress_bar("learning the loop") as show:
            report = hunt_plan(plan, out, budget, seconds, show)
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None

    from rich.console import Console
    from rich.text import Text

    text = Text(str(report))
    for pattern, style in (("FOUND", "bold red"), ("ERROR", "bold yellow"), (" +rerun: .*", "dim")):
        text.highlight_regex(f"(?m)^{pattern}", style)
    Console().print(text, soft_wrap=True)
    if json_file:
        write_file(json_file, report.to_json())
    raise SystemExit(INTERRUPTED if report.cut_short == "interrupt" else report.exit_code)


COMMANDS = {"hunt": hunt}
