"""Runs jobs with a watcher in the target's process, and keeps all that was seen."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from loopsim.engine.job import Job
from loopsim.suite.jobs import Runner
from loopsim.suite.learning.sight import Sight, is_installed, sights_of
from loopsim.suite.learning.watcher import Watcher
from loopsim.trace import Loaded, Trace


class WatchingRunner:
    """A command runs in a process of its own, so of it nothing is seen."""

    def __init__(self, runner: Runner) -> None:
        self.jobs, self.real_time = runner.jobs, runner.real_time
        self.sights: list[Sight] = []
        self._runner = runner

    def run(self, job: Job, *, unsure: bool = False) -> Trace:
        return self.keep(self.watch(job, unsure=unsure))

    def watch(self, job: Job, *, unsure: bool = False, guess: bool = False) -> Trace:
        observer = None if self.real_time else partial(Watcher, unsure=unsure, guess=guess)
        return self._runner.run(replace(job, observer=observer))

    def keep(self, trace: Trace) -> Trace:
        self.sights += sights_of(trace)
        return trace

    def warm(self, loaded: Loaded) -> None:
        self._runner.warm(loaded)

    @property
    def is_installed(self) -> bool:
        """Whether the reply is read by an installed application."""
        return any(is_installed(place.file) for sight in self.sights for place in sight.tests)
