"""The report on a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from loopsim.report.folding import (
    Cause,
    by_reason,
    causes,
    guard_finding,
    headline,
    recovery_notes,
    rerun_command,
    spent,
    tally,
)
from loopsim.report.text import inert
from loopsim.units import counted
from loopsim.verdict.report import Report, ScenarioResult

_INDENT = " " * 6
_IDS_SHOWN = 3
_FEW = 12  # up to this many scenarios, those that pass or skip are listed too
_COLOURS = {"pass": "green", "fail": "red", "error": "yellow"}


def print_report(report: Report, console: Console, seconds: float | None = None) -> None:
    screen = _Screen(console)
    screen.line((headline(report), "bold"))
    if report.guards and any(guard.summary != "not measured" for guard in report.guards.values()):
        _print_guards(screen, report)
    for cause in causes(report):
        _print_cause(screen, report, cause)
    for reason, results in by_reason(report, "error").items():
        screen.line()
        screen.line(("ERROR ", "bold yellow"), (results[0].id, "bold"))
        screen.detail(reason)
        screen.detail(_others(results))
    if len(report.scenarios) <= _FEW:
        _print_the_rest(screen, report)
    elif skips := by_reason(report, "skip"):
        common = sorted(skips, key=lambda reason: -len(skips[reason]))[:_IDS_SHOWN]
        reasons = "; ".join(f"{reason} ({len(skips[reason])})" for reason in common)
        screen.line()
        screen.detail(
            reasons + ("; and others" if len(skips) > len(common) else ""), "dim", "SKIP  "
        )
    if notes := [*recovery_notes(report), *report.notes]:
        screen.line()
        for note in notes:
            screen.detail(note, label="note  ")
    screen.line()
    took = f" in {seconds:.1f} s" if seconds is not None else ""
    stopped = "Interrupted. So far: " if report.interrupted else ""
    screen.line((f"{stopped}{tally(report)}{took}", f"bold {_COLOURS[report.verdict]}"))


def print_summary(reports: Sequence[Report], console: Console) -> None:
    """A line for each target, under their reports."""
    screen = _Screen(console)
    screen.line()
    for report in reports:
        verdict = f"{report.verdict.upper():<6}", f"bold {_COLOURS[report.verdict]}"
        screen.line(verdict, (report.name or report.target, "bold"), (f"   {tally(report)}", ""))


class _Screen:
    """Everything passes through `inert`, and nothing through rich's markup."""

    def __init__(self, console: Console) -> None:
        self._console = console

    def line(self, *parts: tuple[str, str]) -> None:
        text = Text.assemble(*((inert(text), style) for text, style in parts))
        self._console.print(text, soft_wrap=True)

    def detail(self, text: str, style: str = "", label: str = _INDENT) -> None:
        # Piped output is left unwrapped, for grep and for logs.
        width = min(self._console.width, 110) if self._console.is_terminal else 10_000
        for paragraph in text.splitlines():
            for line in textwrap.wrap(
                paragraph, width - len(_INDENT), break_long_words=False, break_on_hyphens=False
            ):
                self.line((label, "dim"), (line, style))
                label = _INDENT


def _print_guards(screen: _Screen, report: Report) -> None:
    screen.line()
    screen.line((f"{'Guard':<13}Found", "bold"))
    for layer, guard in report.guards.items():
        style = "red" if guard.fails else "green" if guard.met else "dim"
        screen.line((f"{layer:<13}", ""), (guard_finding(guard), style))
        if guard.fails and guard.fix:
            screen.line((f"{'':<13}fix: {guard.fix}", "dim"))


def _print_cause(screen: _Screen, report: Report, cause: Cause) -> None:
    first, finding = cause.results[0], cause.finding
    screen.line()
    screen.line(
        ("FAIL  ", "bold red"), (first.id, "bold"), (f"   {finding.check}: {finding.summary}", "")
    )
    screen.detail("; ".join(filter(None, [first.title, finding.detail])))
    where = finding.where and f"at: {finding.where}"
    so_far = f"by then: {spent(report, first)}" if finding.check == "stops" else ""
    screen.detail(" · ".join(filter(None, [where, so_far])))
    screen.detail(f"fix: {finding.fix}" if finding.fix else "")
    screen.detail(_others(cause.results), "dim")
    screen.line((f"{_INDENT}rerun: {rerun_command(report, first)}", "dim"))


def _others(results: list[ScenarioResult]) -> str:
    ids = [result.id for result in results[1:]]
    more = f" and {len(ids) - _IDS_SHOWN} more" if len(ids) > _IDS_SHOWN else ""
    return f"also: {', '.join(ids[:_IDS_SHOWN])}{more}" if ids else ""


def _print_the_rest(screen: _Screen, report: Report) -> None:
    rest = [result for result in report.scenarios if result.verdict in ("pass", "skip")]
    if rest:
        screen.line()
    for result in rest:
        passed = result.verdict == "pass"
        calls = f"ended after {counted(result.model_calls, 'model call')}"
        label = ("PASS  ", "green") if passed else ("SKIP  ", "dim")
        screen.line(label, (result.id, ""), (f"   {calls if passed else result.reason}", "dim"))
