"""The formats in which reports are saved."""

from __future__ import annotations

import json
from collections.abc import Sequence
from importlib import import_module
from typing import Literal, get_args

from loopsim.errors import UsageError
from loopsim.verdict.report import Report

Format = Literal["json", "junit", "html", "markdown"]


def render(reports: Report | Sequence[Report], format: Format) -> str:
    """The text of one file, for one target or several."""
    several = [reports] if isinstance(reports, Report) else reports
    if format not in get_args(Format):
        raise UsageError(f"There is no format {format!r}. Use: {', '.join(get_args(Format))}.")
    if format == "json":
        return _as_json(several)
    text: str = import_module(f"loopsim.report.{format}").render(several)
    return text


def deciding(reports: Sequence[Report]) -> Report:
    """The report whose verdict is the whole run's: a failure, else an error, else a pass."""
    return min(reports, key=lambda report: ("fail", "error", "pass").index(report.verdict))


def _as_json(reports: Sequence[Report]) -> str:
    if len(reports) == 1:
        return reports[0].to_json()
    targets = [json.loads(report.to_json()) for report in reports]
    whole = {"schema": 1, "verdict": deciding(reports).verdict, "targets": targets}
    return json.dumps(whole, indent=2, ensure_ascii=False) + "\n"
