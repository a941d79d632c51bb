"""The whole suite against one target: the control run, then probes and scenarios in parallel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import Any

from loopsim.options import Options
from loopsim.scenario.schema import Scenario
from loopsim.suite.options import chosen_scenarios, measures_guards
from loopsim.suite.probes import ProbeFailed
from loopsim.suite.session import Session
from loopsim.verdict.findings import Findings
from loopsim.verdict.report import LAYERS, Layer

OnProgress = Callable[[int, int, str], None]  # done, in all, and what has just finished


def run_suite(
    start: Callable[[], Session],
    options: Options,
    on_progress: OnProgress,
    scenarios: Sequence[Scenario] | None = None,
) -> Findings:
    """`scenarios` replaces those that the options choose, and leaves out the guard probes.

    After Ctrl-C it returns the findings so far.
    """
    with_probes = scenarios is None and measures_guards(options)
    scenarios = chosen_scenarios(options) if scenarios is None else scenarios
    found = Findings()
    tasks: dict[Future[Any], Scenario | Layer] = {}
    pool = None
    try:
        session = start()
        found = session.findings()
        # Probes wait on each other, so they get threads beyond those that keep the runner busy.
        pool = ThreadPoolExecutor(session.runner.jobs + len(LAYERS))
        if session.drivable:
            layers = session.layers if with_probes else []
            tasks |= {pool.submit(session.measure, layer): layer for layer in layers}
            tasks |= {pool.submit(session.play, scenario): scenario for scenario in scenarios}
        elif with_probes:
            found.leave_guards_unmeasured()
        for done, future in enumerate(as_completed(tasks), 1):
            on_progress(done, len(tasks), getattr(tasks[future], "id", str(tasks[future])))
    except KeyboardInterrupt:
        found.interrupted = True
    finally:
        if pool:
            pool.shutdown(wait=False, cancel_futures=True)
    # In the order asked for, whatever the order in which they finished.
    for future, task in sorted(tasks.items(), key=lambda pair: isinstance(pair[1], str)):
        if not future.done() or future.cancelled():
            continue
        if isinstance(task, Scenario):
            found.add(*future.result())
        elif isinstance(problem := future.exception(), ProbeFailed):
            found.add_failed_probe(task, str(problem))
        else:
            found.guards[task] = future.result()
    return found
