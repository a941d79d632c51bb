"""Markdown, for a pull request or a job summary."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tabulate import tabulate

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
from loopsim.verdict.report import Report, ScenarioResult

_MARKS = {"pass": "✅", "fail": "❌", "error": "⚠️"}
_COLUMNS = {
    "pass": "Passed",
    "fail": "Failed",
    "known": "Known",
    "error": "Error",
    "skip": "Skipped",
}
_ACTIVE = re.compile(r"[\\`*_\[\]|~$]|:(?=//|\w+:)|(?<=www)\.|^[-+=#]|(?<=^\d)[.)]")
# GitHub makes mentions and references even of escaped text, but not across a zero-width space.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;"})


def render(reports: Sequence[Report]) -> str:
    blocks = []
    if len(reports) > 1:
        rows = [
            (_MARKS[r.verdict], escaped(r.name or r.target), escaped(tally(r))) for r in reports
        ]
        blocks += ["# loopsim", markdown_table(rows, ["", "Target", "Result"])]
    for report in reports:
        blocks += _blocks(report)
    return "\n\n".join(blocks) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    yield f"## {_MARKS[report.verdict]} loopsim: {escaped(report.name or report.target)}"
    yield f"**{'Interrupted. So far: ' * report.interrupted}{escaped(tally(report))}**"
    yield escaped(headline(report))
    if report.guards:
        rows = [
            (
                "❌" if guard.fails else "✅" if guard.met else "",
                layer,
                escaped(guard_finding(guard)),
                escaped(guard.fix) if guard.fails else "",
            )
            for layer, guard in report.guards.items()
        ]
        yield markdown_table(rows, ["", "Guard", "Found", "Fix"][: 3 + any(row[3] for row in rows)])
    yield _pattern_table(report)
    for cause in causes(report):
        yield from _cause(report, cause)
    for reason, results in by_reason(report, "error").items():
        yield f"### ⚠️ Could not be judged\n\n{escaped(reason)}\n\n{_ids(results)}"
    known = [f"{escaped(c.finding.summary)}: {_ids(c.results)}" for c in causes(report, known=True)]
    skipped = [f"{escaped(why)}: {_ids(found)}" for why, found in by_reason(report, "skip").items()]
    for title, items in (("Known failures", known), ("Skipped", skipped)):
        if items:
            yield f"<details><summary>{title}</summary>\n\n{bullets(items)}\n\n</details>"
    for note in (*recovery_notes(report), *report.notes):
        yield f"> Note: {escaped(note)}"


def _pattern_table(report: Report) -> str:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in report.scenarios:
        counts[result.pattern]["known" if result.tolerated else result.verdict] += 1
    shown = [status for status in _COLUMNS if report.counts[status]]
    rows = [[escaped(name), *(str(row[s] or "") for s in shown)] for name, row in counts.items()]
    return markdown_table(rows, ["Pattern", *(_COLUMNS[status] for status in shown)])


def _cause(report: Report, cause: Cause) -> Iterator[str]:
    first, finding = cause.results[0], cause.finding
    yield f"### ❌ {finding.check}: {escaped(finding.summary)}"
    about = "; ".join(filter(None, [first.title, finding.detail]))
    yield bullets(
        [
            f"{code_span(first.id)} {escaped(about)}",
            f"By then: {escaped(spent(report, first))}" if finding.check == "stops" else "",
            f"At: {code_span(finding.where)}" if finding.where else "",
            f"Fix: {escaped(finding.fix)}" if finding.fix else "",
            f"Also: {_ids(cause.results[1:])}" if cause.results[1:] else "",
            f"Rerun: {code_span(rerun_command(report, first))}",
        ]
    )


def markdown_table(rows: Iterable[Sequence[str]], headers: list[str]) -> str:
    cut = [row[: len(headers)] for row in rows]
    return tabulate(cut, headers, tablefmt="github", disable_numparse=bool(cut))


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items if item)


def _ids(results: Sequence[ScenarioResult]) -> str:
    return ", ".join(code_span(result.id) for result in results)


def escaped(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", " ".join(inert(text).split())).translate(_ENTITIES)


def code_span(text: str) -> str:
    line = " ".join(inert(text).splitlines())
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"
