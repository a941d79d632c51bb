"""Measures each guard layer by pressing it alone. Guards are measured, never asked.

`cap` comes first, since the other layers compare their runs with its. A limit that is found with
ordinary steps is then pressed on each of the other `paths` that lead back to the model.
"""

from __future__ import annotations

import threading

from loopsim.suite.jobs import Runner
from loopsim.suite.probes import budget, deadline, repetition
from loopsim.suite.probes.cap import Cap, find_cap
from loopsim.suite.probes.runs import ProbeFailed, ProbeRuns
from loopsim.suite.profile import Profile
from loopsim.trace import Ceilings
from loopsim.verdict.report import GuardResult, Layer

__all__ = ["ProbeFailed", "Probes"]

_AFTER_THE_CAP = {
    "tokens": budget.find_budget,
    "time": deadline.find_deadline,
    "progress": repetition.find_progress_guard,
    "recurrence": repetition.find_breaker,
}


class Probes:
    """`measure` may be called from any thread."""

    def __init__(self, runner: Runner, profile: Profile, ceilings: Ceilings) -> None:
        self._runs = ProbeRuns(runner, profile, ceilings)
        self._cap: Cap | ProbeFailed | None = None
        self._lock = threading.Lock()

    def measure(self, layer: Layer) -> GuardResult:
        """Raises `ProbeFailed` where nothing was seen either way."""
        with self._lock:
            try:
                self._cap = self._cap or find_cap(self._runs)
            except ProbeFailed as problem:
                self._cap = problem
        if isinstance(self._cap, ProbeFailed):
            raise self._cap
        return self._cap.result if layer == "iterations" else _AFTER_THE_CAP[layer](self._cap)
