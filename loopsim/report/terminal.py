"""The report on a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from loopsim.report import folding
from loopsim.report.text import inert
from loopsim.units import counted
from loopsim.verdict.report import Cause, Report

_INDENT = " " * 6
_WIDTH = 100
_IN_FULL = 4  # later causes get one line each
_FEW = 12  # up to this many scenarios, those that pass or skip are listed too
_COLOURS = {"pass": "green", "fail": "red", "error": "yellow", "known": "dim", "new": "magenta"}


def print_report(
    report: Report, console: Console, seconds: float | None = None, *, verbose: bool = False
) -> None:
    screen = _Screen(console)
    screen.line((folding.headline(report), "bold"))
    if verbose:
        screen.line((folding.about(report), "dim"))
    if (worst := report.worst_case) and len(worst.unknown) < 4:
        screen.line(("Worst case of one run: ", ""), (folding.worst_case(worst), "bold"))
        for label, how in folding.derivation(worst).items():
            screen.detail(how, "dim", f"  {label:<7}")
    if any(not guard.unknown or guard.required for guard in report.guards.values()):
        screen.line()
        print_guards(report, console)
    _print_causes(screen, report, verbose=verbose)
    for status in ("error", "new"):
        for reason, results in folding.by_reason(report, status).items():
            if results[0].verdict == "error":
                screen.line()
                screen.heading(status, _and_more([result.id for result in results]), "")
                screen.detail(reason, wrap=console.is_terminal)  # whole in a log, for grep
    if verbose or len(report.scenarios) <= _FEW:
        _print_the_rest(screen, report)
    screen.line()
    for note in folding.notes(report):
        screen.detail(note, label="note  ")
    leads = [
        cause.scenarios[0] for cause in folding.causes(report, "fail", "new") if cause.scenarios
    ]
    if leads and not verbose:
        screen.line((f"rerun: {folding.rerun_command(report, report[leads[0]])}", "dim"))
        screen.line(("Add -v for every fix and scenario, or --html FILE for the evidence.", "dim"))
    took = f" in {seconds:.1f} s" if seconds is not None else ""
    stopped = "Interrupted. So far: " if report.interrupted else ""
    screen.detail(f"{stopped}{folding.tally(report)}{took}", f"bold {_COLOURS[report.verdict]}", "")


def print_summary(reports: Sequence[Report], console: Console) -> None:
    """A line for each target, under their reports."""
    screen = _Screen(console)
    screen.line()
    for report in reports:
        verdict = f"{report.verdict.upper():<6}", f"bold {_COLOURS[report.verdict]}"
        screen.line(
            verdict, (report.name or report.target, "bold"), (f"   {folding.tally(report)}", "")
        )


class _Screen:
    """Everything passes through `inert`, and nothing through rich's markup."""

    def __init__(self, console: Console) -> None:
        self._console = console

    def line(self, *parts: tuple[str, str]) -> None:
        text = Text.assemble(*((inert(text), style) for text, style in parts))
        self._console.print(text, soft_wrap=True)

    def heading(self, status: str, name: str, what: str) -> None:
        fits = what and len(f"{_INDENT}{name}  {what}") <= _WIDTH
        label = f"{status.upper():<6}", f"bold {_COLOURS[status]}"
        self.line(label, (name, "bold"), (f"  {what}" if fits else "", ""))
        self.detail("" if fits else what)

    def detail(
        self, text: str, style: str = "", label: str = _INDENT, *, wrap: bool = True
    ) -> None:
        width = min(self._console.width, _WIDTH) if self._console.is_terminal else _WIDTH
        room = max(width - len(label), 20) if wrap else 10_000
        for paragraph in text.splitlines():
            for line in textwrap.wrap(
                paragraph, room, break_long_words=False, break_on_hyphens=False
            ):
                self.line((label, "dim"), (line, style))
                label = " " * len(label)


def print_guards(report: Report, console: Console) -> None:
    screen = _Screen(console)
    screen.line((f"{'Guard':<13}Found", "bold"))
    for layer in report.guards:
        style = _COLOURS.get(folding.guard_state(report, layer)[0], "dim")
        screen.detail(folding.guard_finding(report, layer), style, f"{layer:<13}")


def _print_causes(screen: _Screen, report: Report, *, verbose: bool) -> None:
    causes = folding.causes(report, "fail", "new", *(["known"] if verbose else []))
    for number, cause in enumerate(causes):
        in_full = verbose or (number < _IN_FULL and cause.status == "fail")
        if not (in_full or cause.scenarios or cause.layer is None):
            continue  # the guard table has said it
        if verbose or number == 0:
            screen.line()
        name = _and_more(cause.scenarios) if cause.scenarios else f"guard/{cause.id}"
        what = f"{cause.check}: {cause.summary}" if verbose and cause.check else cause.summary
        room = max(_WIDTH - len(f"{_INDENT}{name}  "), 12)
        screen.heading(cause.status, name, what if in_full else textwrap.shorten(what, room))
        if in_full:
            _print_cause(screen, report, cause, verbose=verbose)
    if mended := [cause for cause in causes if cause.code]:
        screen.line()
        screen.line(
            ("To set the limits and keep the work, put this above the function of one run:", "")
        )
        for line in mended[0].code.splitlines():
            screen.line((line, "cyan"))


def _print_cause(screen: _Screen, report: Report, cause: Cause, *, verbose: bool) -> None:
    lead = report[cause.scenarios[0]] if cause.scenarios else None
    if lead:
        parts = [folding.seen_when(report, cause), cause.where and f"at: {cause.where}"]
        joined = " · ".join(filter(None, parts))
        screen.detail(joined if len(_INDENT + joined) <= _WIDTH else "\n".join(filter(None, parts)))
    if lead and verbose and cause.check == "stops":
        screen.detail(f"by then: {folding.spent(report, lead)}")
    screen.detail(f"fix: {cause.fix}" if cause.fix else "")
    screen.detail("or paste the lines below" if verbose and cause.code else "")
    screen.detail(f"in {report.loop.framework}: {cause.own_option}" if cause.own_option else "")
    if lead and verbose:
        others = ", ".join(cause.scenarios[1:])
        screen.detail(f"also: {others}" if others else "", "dim")
        screen.line((f"{_INDENT}rerun: {folding.rerun_command(report, lead)}", "dim"))


def _and_more(ids: Sequence[str]) -> str:
    return ids[0] + (f" +{len(ids) - 1}" if len(ids) > 1 else "")


def _print_the_rest(screen: _Screen, report: Report) -> None:
    rest = [result for result in report.scenarios if result.verdict in ("pass", "skip")]
    if rest:
        screen.line()
    for result in rest:
        passed = result.verdict == "pass"
        calls = f"ended after {counted(result.model_calls, 'model call')}"
        label = ("PASS  ", "green") if passed else ("SKIP  ", "dim")
        screen.line(label, (result.id, ""), (f"   {calls if passed else result.reason}", "dim"))
