"""The whole suite against one target: the control run, then probes and scenarios in parallel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import Any

from loopsim.loopback.waits import seconds_of_waiting
from loopsim.options import Options
from loopsim.scenario.schema import Scenario
from loopsim.suite.options import chosen_scenarios, measures_guards
from loopsim.suite.probes import ProbeFailed
from loopsim.suite.session import Session
from loopsim.trace import Trace
from loopsim.verdict.findings import Findings
from loopsim.verdict.report import GuardResult, Layer, ScenarioResult
from loopsim.verdict.worst_case import OUTAGE

# Done, in all, and what has just finished: a name, or the guards once the last of them is known.
OnProgress = Callable[[int, int, str | Mapping[Layer, GuardResult]], None]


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
        layers = session.layers if with_probes and session.drivable else []
        # The probes are the longest chains of runs, so few scenarios compete with them for a slot.
        pool = ThreadPoolExecutor(session.runner.jobs + max(len(layers) - 1, 1))
        probes = {layer: pool.submit(session.measure, layer) for layer in layers}
        tasks |= {future: layer for layer, future in probes.items()}
        if session.drivable:
            size = seconds_of_waiting if session.runner.real_time else _size
            longest_first = sorted(scenarios, key=lambda each: (_repeats(each), -size(each)))
            cap = probes.get("iterations")
            playing = {each.id: pool.submit(_play, session, each, cap) for each in longest_first}
            tasks |= {playing[scenario.id]: scenario for scenario in scenarios}
            tasks |= {pool.submit(session.play, OUTAGE): OUTAGE} if layers else {}
        elif with_probes:
            found.leave_guards_unmeasured()
        for done, future in enumerate(as_completed(tasks), 1):
            on_progress(done, len(tasks), getattr(tasks[future], "id", str(tasks[future])))
            if probes and all(probe.done() for probe in probes.values()):
                measured = {layer: p.result() for layer, p in probes.items() if not p.exception()}
                on_progress(done, len(tasks), measured)
                probes = {}
    except KeyboardInterrupt:
        found.interrupted = True
    finally:
        if pool:
            pool.shutdown(wait=False, cancel_futures=True)
    found.options, found.asked_for, found.is_whole = options, scenarios, with_probes
    # In the order asked for, whatever the order in which they finished.
    for future, task in sorted(tasks.items(), key=lambda pair: isinstance(pair[1], str)):
        if not future.done() or future.cancelled():
            continue
        if task is OUTAGE:
            result, trace = future.result()
            found.outage = None if result.verdict == "error" else trace
        elif isinstance(task, Scenario):
            found.add(*future.result())
        elif isinstance(problem := future.exception(), ProbeFailed):
            found.add_failed_probe(task, str(problem))
        else:
            found.guards[task] = future.result()
    return found


def _play(
    session: Session, scenario: Scenario, cap: Future[GuardResult] | None
) -> tuple[ScenarioResult, Trace]:
    """With no cap to be met, there is nothing more to see of a loop that repeats too often."""
    if cap and _repeats(scenario) and not cap.exception():
        return session.play(scenario, brief=cap.result().gap == "absent")
    return session.play(scenario)


def _repeats(scenario: Scenario) -> bool:
    return bool(scenario.cycle) and all(step.same for step in scenario.cycle)


def _size(scenario: Scenario) -> float:
    """Roughly the work of playing it, where waiting is free: its steps, calls and text."""
    steps = [(step, 1) for step in scenario.opening] + [(step, 25) for step in scenario.cycle]
    return sum(rounds * step.times * (step.width + step.size / 10_000) for step, rounds in steps)
