"""Markdown, for a pull request or a job summary."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tabulate import tabulate

from loopsim.report import folding
from loopsim.report.folding import by_reason, causes, tally
from loopsim.report.text import inert
from loopsim.verdict.report import Cause, Report

_MARKS = {"pass": "✅", "fail": "❌", "error": "⚠️"}
_COLUMNS = {
    "pass": "Passed",
    "fail": "Failed",
    "known": "Known",
    "new": "New",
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
    yield escaped(f"{folding.headline(report)} · {folding.about(report)}")
    if worst := report.worst_case:
        yield f"**Worst case of one run: {escaped(folding.worst_case(worst))}**"
        yield bullets(f"{name}: {escaped(how)}" for name, how in folding.derivation(worst).items())
    if report.guards:
        rows = [
            (
                _MARKS.get(folding.guard_state(report, layer)[0], ""),
                layer,
                escaped(folding.guard_finding(report, layer)),
            )
            for layer in report.guards
        ]
        yield markdown_table(rows, ["", "Guard", "Found"])
    yield _pattern_table(report)
    for cause in causes(report, "fail"):
        yield from _cause(report, cause)
    if code := next(filter(None, (cause.code for cause in causes(report, "fail"))), None):
        yield "To set every limit at once, put this above the function of one run:"
        yield f"```python\n{code}\n```"
    for reason, results in by_reason(report, "error").items():
        ids = _ids(result.id for result in results)
        yield f"### ⚠️ Could not be judged\n\n{escaped(reason)}\n\n{ids}"
    skipped = [(why, [r.id for r in found]) for why, found in by_reason(report, "skip").items()]
    for title, items in (
        ("New since the baseline", [(c.summary, c.scenarios) for c in causes(report, "new")]),
        ("Known failures", [(c.summary, c.scenarios) for c in causes(report, "known")]),
        ("Skipped", skipped),
    ):
        if listed := bullets(f"{escaped(what)}: {_ids(ids)}" for what, ids in items):
            yield f"<details><summary>{title}</summary>\n\n{listed}\n\n</details>"
    for note in folding.notes(report):
        yield f"> Note: {escaped(note)}"


def _pattern_table(report: Report) -> str:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in report.scenarios:
        counts[result.pattern][result.status] += 1
    shown = [status for status in _COLUMNS if report.counts[status]]
    rows = [[escaped(name), *(str(row[s] or "") for s in shown)] for name, row in counts.items()]
    return markdown_table(rows, ["Pattern", *(_COLUMNS[status] for status in shown)])


def _cause(report: Report, cause: Cause) -> Iterator[str]:
    yield f"### ❌ {escaped(cause.check or cause.id)}: {escaped(cause.summary)}"
    lead = report[cause.scenarios[0]] if cause.scenarios else None
    yield bullets(
        [
            f"{code_span(lead.id)} {escaped(folding.seen_when(report, cause))}" if lead else "",
            f"At: {code_span(cause.where)}" if cause.where else "",
            f"Fix: {escaped(cause.fix_in(report.loop.framework))}" if cause.fix else "",
            f"Also: {_ids(cause.scenarios[1:])}" if cause.scenarios[1:] else "",
            f"Rerun: {code_span(folding.rerun_command(report, lead))}" if lead else "",
        ]
    )


def markdown_table(rows: Iterable[Sequence[str]], headers: list[str]) -> str:
    cut = [row[: len(headers)] for row in rows]
    return tabulate(cut, headers, tablefmt="github", disable_numparse=bool(cut))


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items if item)


def _ids(ids: Iterable[str]) -> str:
    return ", ".join(map(code_span, ids))


def escaped(text: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", " ".join(inert(text).split())).translate(_ENTITIES)


def code_span(text: str) -> str:
    line = " ".join(inert(text).splitlines())
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"
