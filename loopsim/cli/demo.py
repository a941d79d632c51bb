"""`loopsim demo`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loopsim.cli.output import progress_bar

if TYPE_CHECKING:
    from loopsim.verdict.report import ScenarioResult

# Each pattern, with the example loop that is prone to it and the scenario that shows it.
PAIRINGS = (
    ("retrying_parser", "unbounded-retry/invalid-output"),
    ("tool_loop", "endless-tools/fresh-arguments"),
    ("group_chat", "agent-chatter/no-stop-word"),
    ("graph", "graph-cycle/router-never-finishes"),
    ("inbox", "message-reinjection/never-accepted"),
    ("review", "stuck-repetition/same-reply"),
)


def demo() -> None:
    """Run guarded and unguarded example loops side by side. Needs no key and no SDK."""
    from concurrent.futures import ThreadPoolExecutor

    from rich.console import Console
    from rich.table import Table

    from loopsim.api import run
    from loopsim.resources import shipped

    folder = shipped("examples/patterns")

    def play(example: str, scenario: str, variant: str) -> ScenarioResult:
        report = run(f"{folder / example}.py:{variant}", k=scenario, jobs=1)
        return report.scenarios[-1]

    table = Table("Scenario", "Unguarded", "Guarded", show_lines=True)
    as_expected = True
    with progress_bar("starting") as show, ThreadPoolExecutor(4) as pool:
        pairs = [
            [pool.submit(play, *each, v) for v in ("Unguarded", "Guarded")] for each in PAIRINGS
        ]
        for done, ((example, scenario), pair) in enumerate(zip(PAIRINGS, pairs, strict=True), 1):
            bare, guarded = (future.result() for future in pair)
            as_expected &= (bare.verdict, guarded.verdict) == ("fail", "pass")
            about = f"[bold]{bare.pattern}[/]\n{example}.py: {bare.title}"
            table.add_row(about, _cell(bare), _cell(guarded))
            show(done, len(PAIRINGS), scenario)
    console = Console()
    console.print(table)
    console.print(f"The loops are in {folder}", markup=False, soft_wrap=True, highlight=False)
    console.print("Now try your own: [bold]loopsim run my_agent.py:run[/]", highlight=False)
    raise SystemExit(0 if as_expected else 2)


def _cell(result: ScenarioResult) -> str:
    from rich.markup import escape

    if result.verdict == "pass":
        kept = ", work kept" if result.checks.get("partial-output") else ""
        return f"[green]PASS[/] stopped after {result.model_calls} model calls{kept}"
    what = result.findings[0].summary if result.findings else result.reason
    return f"[red]{result.verdict.upper()}[/] {escape(what)}"


COMMANDS = {"demo": demo}
