"""Runs jobs for the control run and the probes, several at a time where it can."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any, Protocol

from loopsim.engine.job import Job
from loopsim.scenario.schema import Scenario, Step
from loopsim.trace import Loaded, Trace


class Runner(Protocol):
    """Somewhere to run a target, such as a `PythonRunner`."""

    jobs: int
    real_time: bool  # it has no virtual clock, so every wait is waited out

    def run(self, job: Job) -> Trace: ...

    def warm(self, loaded: Loaded) -> None: ...


@contextmanager
def pool_for(runner: Runner) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(runner.jobs)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a run that spins


def run_in_order(runner: Runner, jobs: Iterable[Job]) -> Iterator[Trace]:
    """A batch at a time, so that a caller who stops early wastes few runs."""
    waiting = iter(jobs)
    with pool_for(runner) as pool:
        while batch := list(islice(waiting, runner.jobs)):
            yield from list(pool.map(runner.run, batch))


def endless(*steps: Step, **fields: Any) -> Scenario:
    return Scenario(version=1, id="probe/endless", cycle=steps, **fields)


def finite(*steps: Step) -> Scenario:
    return Scenario(version=1, id="probe/finite", expect="finish", opening=steps)
