"""One self-contained HTML page, with no script in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, get_args

from jinja2 import Environment, PackageLoader, StrictUndefined

from loopsim import units
from loopsim.report import evidence, folding
from loopsim.report.formats import deciding
from loopsim.report.text import inert
from loopsim.verdict.report import Check, Report, ScenarioResult


def render(reports: Sequence[Report]) -> str:
    environment = Environment(
        loader=PackageLoader("loopsim.report"),
        autoescape=True,
        finalize=inert_value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(evidence=evidence, folding=folding, units=units)
    environment.globals.update(by_pattern=_by_pattern, cell=_cell, worst_first=_worst_first)
    page = environment.get_template("report.html")
    return page.render(reports=reports, verdict=deciding(reports).verdict, checks=get_args(Check))


def inert_value(value: Any) -> Any:
    return inert(value) if type(value) is str else value


def _worst_first(report: Report) -> list[ScenarioResult]:
    order = ("fail", "error", "new", "known", "pass", "skip")
    return sorted(report.scenarios, key=lambda result: order.index(result.status))


def _by_pattern(report: Report) -> dict[str, list[ScenarioResult]]:
    found = defaultdict(list)
    for result in report.scenarios:
        found[result.pattern].append(result)
    return found


def _cell(results: list[ScenarioResult], check: Check) -> tuple[str, str]:
    """The status and text of one check over one pattern's scenarios."""
    held = [result.checks[check] for result in results if check in result.checks]
    new = any(f.check == check and not f.known for result in results for f in result.findings)
    if not held:
        return "none", "·"
    return "pass" if all(held) else "fail" if new else "known", f"{sum(held)}/{len(held)}"
