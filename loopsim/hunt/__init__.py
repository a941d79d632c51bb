"""The search for runaways that nobody scripted. See docs/hunt.md."""

from __future__ import annotations

import shlex
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from loopsim.config import Plan, checked
from loopsim.errors import UsageError
from loopsim.hunt.saving import check_folder, save
from loopsim.runners.python.runner import PythonRunner

if TYPE_CHECKING:
    from loopsim.api import Settings
    from loopsim.hunt.report import HuntReport
    from loopsim.suite.schedule import OnProgress

__all__ = ["find_runaways", "hunt_plan"]

TIME_LIMIT = 600.0
_LARGEST = 1_000_000


def find_runaways(
    target: Any,
    *,
    out: str | Path | None = None,
    budget: int | None = None,
    time_limit: float = TIME_LIMIT,
    **settings: Unpack[Settings],
) -> HuntReport:
    """Hunt in "file.py:name" or the object itself. Findings are saved only if `out` is given.

    In a test: `find_runaways("agent.py:run").assert_nothing_found()`.
    """
    plan = Plan.of(str(target) if isinstance(target, Path) else target, checked(settings))
    report = hunt_plan(plan, None if out is None else Path(out), budget, time_limit)
    if report.cut_short == "interrupt":
        raise KeyboardInterrupt(str(report))
    return report


def hunt_plan(
    plan: Plan,
    out: Path | None,
    budget: int | None = None,
    time_limit: float = TIME_LIMIT,
    on_progress: OnProgress = lambda done, total, what: None,
) -> HuntReport:
    """After Ctrl-C, the report holds the findings so far."""
    _check(plan, budget, time_limit)
    if out is not None:
        check_folder(out)
    with (
        chdir(plan.folder),
        PythonRunner(plan.options.setup(plan.target), plan.options.jobs) as runner,
    ):
        # Imported only now, so that they load while the runner is importing the target.
        from loopsim.hunt.hunter import hunt
        from loopsim.suite.session import Session

        session = Session(runner, plan.options)
        report = hunt(session, plan.label, budget, time_limit, on_progress)
    if out is not None:
        _save(report, out, plan.rerun or plan.options.command(plan.label))
    return report


def _check(plan: Plan, budget: int | None, time_limit: float) -> None:
    if find_spec("hypothesis") is None:
        raise UsageError(
            "The hunt needs Hypothesis, which comes with the `hunt` extra. In a clone of loopsim, "
            'run: pip install ".[hunt]"   (or just: pip install hypothesis)'
        )
    if plan.is_command:
        raise UsageError("The hunt takes a Python target: it needs the virtual clock.")
    for flag, value in (("--budget", budget), ("--time-limit", time_limit)):
        if value is not None and not 0 < value < _LARGEST:
            raise UsageError(f"{flag} must be more than 0 and less than {_LARGEST:,}.")


def _save(report: HuntReport, out: Path, command: str) -> None:
    for found in report.findings:
        try:
            found.scenario, file = save(found.scenario, out)
        except OSError as error:
            report.errors.append(f"{found.scenario.id} could not be saved: {error}")
        else:
            found.result.id, found.file = found.scenario.id, str(file)
            found.rerun = f"{command} --scenarios {shlex.quote(found.file)}"
