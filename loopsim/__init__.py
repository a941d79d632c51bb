"""A deterministic test harness and fault-injection simulator for LLM agent loops.

Each name is imported on first use, so that `import loopsim.guards` loads none of the harness.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loopsim.api import Run, play, replay, run, run_project
    from loopsim.contract import Adapter, Model, Outcome, Tools
    from loopsim.errors import UsageError
    from loopsim.pytest_plugin.conformance import conformance
    from loopsim.report.formats import render
    from loopsim.scenario.schema import Scenario, Step, scenario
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
    "play",
    "render",
    "replay",
    "run",
    "run_project",
    "scenario",
]
_EXPORTS = {
    "api": ("Run", "play", "replay", "run", "run_project"),
    "contract": ("Adapter", "Model", "Outcome", "Tools"),
    "errors": ("UsageError",),
    "pytest_plugin.conformance": ("conformance",),
    "report.formats": ("render",),
    "scenario.schema": ("Scenario", "Step", "scenario"),
    "trace": ("Trace",),
    "verdict.report": ("Report",),
}


class _Package(ModuleType):
    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (self.__name__,)  # a scenario's function is pickled with its globals


class _ScenarioPackage(_Package):
    """`loopsim.scenario` names both a subpackage and a decorator, so the one acts as the other."""

    def __call__(self, id: str, **fields: Any) -> Any:
        return import_module("loopsim.scenario.schema").scenario(id, **fields)


class _Loopsim(_Package):
    def __getattr__(self, name: str) -> Any:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"loopsim.{module}"), name)
        raise AttributeError(f"module 'loopsim' has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "scenario" and type(value) is ModuleType:  # `import` is binding the subpackage
            value.__class__ = _ScenarioPackage
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *__all__})


sys.modules[__name__].__class__ = _Loopsim
