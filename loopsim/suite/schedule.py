"""The whole suite against one target: the control run, then probes and scenarios in parallel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from loopsim.scenario.files import catalogue, load_scenarios, select
from loopsim.scenario.schema import Scenario
from loopsim.suite.jobs import Runner
from loopsim.suite.options import Options
from loopsim.suite.probes import ProbeFailed
from loopsim.suite.session import Session
from loopsim.trace import Trace
from loopsim.verdict.report import LAYERS, GuardResult, Layer, Report, ScenarioResult

OnProgress = Callable[[int, int, str], None]  # done, in all, and what has just finished


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the results so far."""

    def __init__(self, report: Report) -> None:
        self.report = report


def chosen_scenarios(options: Options) -> list[Scenario]:
    scenarios = load_scenarios(map(Path, options.scenarios)) if options.scenarios else catalogue()
    return select(scenarios, options.k) if options.k else list(scenarios)


def run_suite(
    runner: Runner,
    name: str,
    options: Options,
    on_progress: OnProgress = lambda done, total, what: None,
    scenarios: Sequence[Scenario] | None = None,
    start: Callable[[], Session] | None = None,
) -> Report:
    """`scenarios` replaces those that the options choose, and leaves out the guard probes.

    `start` makes the session, for a runner that needs its own kind.
    """
    report = Report(target=name, seed=options.seed, rerun=options.command(name))
    with_probes = scenarios is None and not (options.k or options.scenarios)
    scenarios = chosen_scenarios(options) if scenarios is None else scenarios
    played: dict[str, Future[tuple[ScenarioResult, Trace]]] = {}
    probed: dict[Layer, Future[GuardResult]] = {}
    # Probes wait on each other, so they get threads beyond those that keep the runner busy.
    pool = ThreadPoolExecutor(runner.jobs + len(LAYERS))
    try:
        session = start() if start else Session(runner, options)
        report.loop, report.notes = session.profile.facts(), session.profile.notes
        if session.control:
            _add(report, *session.control)
        if session.drivable:
            layers = _layers(session) if with_probes else []
            probed = {layer: pool.submit(session.measure, layer) for layer in layers}
            played = {scenario.id: pool.submit(session.play, scenario) for scenario in scenarios}
        elif with_probes:
            unmeasured = GuardResult(fired=None, summary="not measured")
            report.guards = dict.fromkeys(LAYERS[:4], unmeasured)
        names: dict[Future[Any], str] = {future: name for name, future in played.items()}
        names |= {future: layer for layer, future in probed.items()}
        for done, future in enumerate(as_completed(names), 1):
            on_progress(done, len(names), names[future])
    except KeyboardInterrupt:
        report.interrupted = True
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    _collect(report, played, probed)
    report.conclude()
    if report.interrupted:
        raise Interrupted(report)
    return report


def _layers(session: Session) -> list[Layer]:
    reviews = session.profile.has("review") or "recurrence" in session.options.require
    return [layer for layer in LAYERS if layer != "recurrence" or reviews]


def _add(report: Report, result: ScenarioResult, trace: Trace) -> None:
    report.scenarios.append(result)
    report.traces[result.id] = trace


def _collect(
    report: Report,
    played: dict[str, Future[tuple[ScenarioResult, Trace]]],
    probed: dict[Layer, Future[GuardResult]],
) -> None:
    """In the order asked for, whatever the order in which they finished."""
    for play in played.values():
        if play.done() and not play.cancelled():
            _add(report, *play.result())
    for layer, probe in probed.items():
        try:
            if probe.done() and not probe.cancelled():
                report.guards[layer] = probe.result()
        except ProbeFailed as problem:
            report.guards[layer] = GuardResult(fired=None, summary="could not be measured")
            failed = ScenarioResult(
                id=f"guard/{layer}", pattern="guard", verdict="error", reason=str(problem)
            )
            report.scenarios.append(failed)
    refused = {b.what: b.option for trace in report.traces.values() for b in trace.blocked}
    reasons = " ".join(result.reason for result in report.scenarios)
    for what, option in sorted(refused.items())[:5]:
        if what not in reasons:
            report.notes.append(f"the seal refused {what}, and the run went on; {option} allows it")
