"""`loopsim run`."""

from __future__ import annotations

import os
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from loopsim.cli import flags
from loopsim.cli.output import Interruption, check_writable, progress_bar, write_file
from loopsim.cli.parsing import Word
from loopsim.errors import UsageError

if TYPE_CHECKING:
    from loopsim.config import Plan
    from loopsim.verdict.report import Report


Verbose = Annotated[bool, Word("-v --verbose", "", "Show every fix and every scenario.")]


@flags.with_options()
def run(targets: flags.Targets = None, *, verbose: Verbose = False, given: flags.Given) -> None:
    """Measure an agent's guards, and play the scenarios against it.

    Every option is also a key of [tool.loopsim] in pyproject.toml.

    Exits with 1 if a scenario failed, a required guard is missing or one run can cost more than
    --max-dollars, with 2 if anything could not be judged, and otherwise with 0.
    """
    plans = flags.plans_for(targets, given)
    if "max_dollars" in given and any(plan.options.k or plan.options.scenarios for plan in plans):
        raise UsageError(
            "--max-dollars needs the whole catalogue, so leave out -k and --scenarios."
        )
    _check_files(plans)
    plans = [plan.without_baseline() if _starts_baseline(plan) else plan for plan in plans]
    interruption = Interruption()
    reports = _run_and_print(plans, verbose=verbose)
    _write_files(plans, reports)
    if len(reports) < len(plans) or reports[-1].interrupted:
        raise SystemExit(interruption.status)
    from loopsim.report.formats import deciding

    raise SystemExit(deciding(reports).exit_code)


def _check_files(plans: Sequence[Plan]) -> None:
    uses = {plan.options.baseline: "json" for plan in plans if plan.options.baseline}
    for format, file in (each for plan in plans for each in plan.files.items()):
        if uses.setdefault(file, format) != format:
            raise UsageError(f"--{format} would overwrite {file.name}, which has another use here.")
        check_writable(file)


def _starts_baseline(plan: Plan) -> bool:
    return bool(plan.options.baseline and plan.options.baseline == plan.files.get("json")) and (
        not plan.files["json"].exists()
    )


def _run_and_print(plans: Sequence[Plan], *, verbose: bool) -> list[Report]:
    started = time.monotonic()
    from loopsim.api import run_plans

    reports: list[Report] = []
    shows: list[Any] = []
    running = run_plans(plans, lambda *progress: shows[-1](*progress))
    with suppress(KeyboardInterrupt):
        for _ in plans:
            with progress_bar("learning the loop") as show:
                shows.append(show)
                reports.append(next(running))
            from rich.console import Console

            from loopsim.report.terminal import print_report, print_summary

            if len(reports) > 1:
                print()
            print_report(reports[-1], Console(), time.monotonic() - started, verbose=verbose)
            started = time.monotonic()
        if len(reports) > 1:
            print_summary(reports, Console())
    return reports


def _write_files(plans: Sequence[Plan], reports: Sequence[Report]) -> None:
    from loopsim.report.formats import render

    wanted: dict[tuple[Any, Path], list[Report]] = defaultdict(list)
    for plan, report in zip(plans, reports, strict=False):
        for format, file in plan.files.items():
            wanted[format, file].append(report)
    baselines = {plan.options.baseline for plan in plans if plan.options.baseline}
    for (format, file), chosen in wanted.items():
        if file in baselines and (why := _why_baseline_stays(file, chosen, plans[0].own_baseline)):
            print(f"loopsim: {os.path.relpath(file)} is left as it was: {why}.", file=sys.stderr)
        else:
            write_file(file, render(chosen, format))


def _why_baseline_stays(file: Path, reports: Sequence[Report], alone: bool) -> str:
    """A baseline may only tighten, or the next run would tolerate what this one has caught."""
    from loopsim.verdict.baseline import Baseline

    if any(report.verdict != "pass" for report in reports):
        return "this run did not pass. To accept its failures, delete the file and run again"
    if not Baseline.load(file).is_covered_by(reports, alone=alone):
        return "it holds targets or scenarios that this run left out"
    return ""


COMMANDS = {"run": run}
