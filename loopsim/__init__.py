"""A deterministic test harness and fault-injection simulator for LLM agent loops.

Each name is imported on first use, so that `import loopsim.guards` loads none of the harness.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loopsim.api import Run, play, replay, run, run_project
    from loopsim.contract import Adapter, Model, Outcome, Tools
    from loopsim.errors import UsageError
    from loopsim.hunt import find_runaways
    from loopsim.pytest_plugin.conformance import conformance
    from loopsim.report.formats import render
    from loopsim.scenario.schema import Scenario, Step, scripted
    from loopsim.trace import Trace
    from loopsim.verdict.report import Report

__all__ = [
    "Adapter",
    "Model",
    "Outcome",
    "Report",
    "Run",
    "Scenario",
    "Step",
    "Tools",
    "Trace",
    "UsageError",
    "conformance",
    "find_runaways",
    "play",
    "render",
    "replay",
    "run",
    "run_project",
    "scripted",
]
_EXPORTS = {
    "api": ("Run", "play", "replay", "run", "run_project"),
    "contract": ("Adapter", "Model", "Outcome", "Tools"),
    "errors": ("UsageError",),
    "hunt": ("find_runaways",),
    "pytest_plugin.conformance": ("conformance",),
    "report.formats": ("render",),
    "scenario.schema": ("Scenario", "Step", "scripted"),
    "trace": ("Trace",),
    "verdict.report": ("Report",),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"loopsim.{module}"), name)
    raise AttributeError(f"module 'loopsim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
