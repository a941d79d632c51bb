"""The suite, from Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from loopsim.sandbox.pool import Sandbox
from loopsim.suite.options import Options

if TYPE_CHECKING:
    from loopsim.scenario.schema import Scenario
    from loopsim.suite.runner import OnProgress
    from loopsim.verdict.report import Report


def target_name(target: Any) -> str:
    if isinstance(target, str):
        return target
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{named.__module__}:{named.__qualname__}"


def run_target(
    target: Any,
    options: Options,
    on_progress: OnProgress = lambda done, total, what: None,
    scenarios: Sequence[Scenario] | None = None,
) -> Report:
    with Sandbox(options.setup(target), options.jobs) as sandbox:
        # Imported only now, so that it loads while the sandbox is importing the target.
        from loopsim.suite.runner import run_suite

        return run_suite(sandbox, target_name(target), options, on_progress, scenarios)
