"""The search for runaways that nobody scripted. See docs/hunt.md."""

from __future__ import annotations

from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loopsim.api import open_session
from loopsim.config import Plan, checked
from loopsim.errors import UsageError
from loopsim.hunt.saving import check_folder, save

if TYPE_CHECKING:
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
    **settings: Any,
) -> HuntReport:
    """Hunt in "file.py:name" or the object itself. Findings are saved only if `out` is given.

    In a test: `find_runaways("agent.py:run").assert_nothing_found()`.
    """
    plan = Plan.of(target, checked(settings))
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
    with chdir(plan.folder), open_session(plan) as start:
        # Imported only now, so that it loads while the runner is importing the target.
        from loopsim.hunt.hunter import hunt

        report = hunt(start(), plan.label, budget, time_limit, on_progress)
    if out is not None:
        _save(report, out, plan)
    return report


def _check(plan: Plan, budget: int | None, time_limit: float) -> None:
    if find_spec("hypothesis") is None:
        raise UsageError(
            "The hunt needs Hypothesis, which comes with the `hunt` extra. In a clone of loopsim, "
            'run: pip install ".[hunt]"   (or just: pip install hypothesis)'
        )
    for flag, value in (("--budget", budget), ("--time-limit", time_limit)):
        if value is not None and not 0 < value < _LARGEST:
            raise UsageError(f"{flag} must be more than 0 and less than {_LARGEST:,}.")


def _save(report: HuntReport, out: Path, plan: Plan) -> None:
    for found in report.findings:
        try:
            found.scenario, file = save(found.scenario, out)
        except OSError as error:
            report.errors.append(f"{found.scenario.id} could not be saved: {error}")
        else:
            found.result = found.result.model_copy(update={"id": found.scenario.id})
            found.file, found.rerun = str(file), plan.rerun("--scenarios", str(file))
