"""The suite, from Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loopsim.config import Plan, Project, checked
from loopsim.contract import Outcome
from loopsim.errors import UsageError
from loopsim.runners.python.runner import PythonRunner
from loopsim.runners.python.setup import Setup
from loopsim.trace import Trace

if TYPE_CHECKING:
    from loopsim.cassette import Divergence
    from loopsim.scenario.schema import Scenario
    from loopsim.suite.jobs import Runner
    from loopsim.suite.schedule import OnProgress
    from loopsim.suite.session import Session
    from loopsim.verdict.report import Report, ScenarioResult


@dataclass(frozen=True, repr=False)
class Run:
    """One scenario or cassette, played once."""

    trace: Trace
    outcome: Outcome | None  # None if the caller never got control back
    result: ScenarioResult | None = None  # the verdict and checks; a cassette has none
    divergence: Divergence | None = None  # where the loop left the cassette

    def __repr__(self) -> str:
        parts = [f"{len(self.trace.model_calls)} model calls in {self.trace.seconds:g} s"]
        if self.result:
            parts = [f"{self.result.id} {self.result.verdict}", *parts, self.result.reason]
            parts += [f"{finding.check}: {finding.summary}" for finding in self.result.findings]
        return f"<Run {'; '.join(filter(None, parts))}>"


class NotApplicable(UsageError):
    """The scenario needs something that the loop does not have, so nothing was played."""


def run(target: Any = None, **options: Any) -> Report:
    """The whole suite, against "file.py:name", the object itself, or a command as a list.

    The options are those of `loopsim run`, named as in `Options`.
    """
    (report,) = run_plans([Plan.of(target, checked(options))])
    return report


def run_project(*names: str, folder: str | Path = ".", **options: Any) -> list[Report]:
    """The targets that `[tool.loopsim]` lists, or those of them that are named."""
    return list(run_plans(Project.find(Path(folder)).plans(names, checked(options))))


def play(target: Any, scenario: str | Path | Scenario, **options: Any) -> Run:
    """One scenario: an id from the catalogue, a file, or a `Scenario`."""
    return play_plan(Plan.of(target, checked(options)), scenario)


def replay(target: Any, cassette: str | Path, /, **options: Any) -> Run:
    """A recorded run again, offline."""
    return replay_plan(Plan.of(target, checked(options)), Path(cassette))


def play_plan(plan: Plan, scenario: str | Path | Scenario) -> Run:
    from loopsim.suite.options import one_scenario
    from loopsim.verdict.case import reached_answer

    chosen = one_scenario(scenario, plan.options) if isinstance(scenario, str | Path) else scenario
    report = run_plan(plan, scenarios=[chosen])
    if report.interrupted:
        raise KeyboardInterrupt
    result = report.scenarios[-1]
    if result.id != chosen.id or result.verdict == "error":
        why = result.reason or f"the control run {result.findings[0].summary}"
        raise UsageError(f"{chosen.id} could not be played: {why}")
    if result.verdict == "skip" and not result.model_calls:
        raise NotApplicable(f"{chosen.id} does not apply to this loop: {result.reason}")
    trace = report.traces[result.id]
    return Run(trace, _outcome(trace, answered=reached_answer(trace)), result)


def replay_plan(plan: Plan, file: Path) -> Run:
    from loopsim import cassette

    replayed = cassette.replay(file, plan.python_target, plan.options)
    trace = replayed.trace
    answered = replayed.divergence is None and trace.ending is not None and trace.ending.clean
    return Run(trace, _outcome(trace, answered=answered), divergence=replayed.divergence)


@contextmanager
def open_session(plan: Plan) -> Iterator[Callable[[], Session]]:
    """The one way from options to a suite. Call what it yields to do the control run.

    The target is imported from the start, so the suite's own modules load meanwhile.
    """
    options, recorded = plan.options, None
    if options.cassette:
        from loopsim.cassette import load_cassette
        from loopsim.cassette.runs import as_recorded

        recorded = load_cassette(options.cassette)
        options = as_recorded(recorded, options)
    opened: AbstractContextManager[Runner]
    if plan.is_command:
        from loopsim.runners.command.runner import CommandRunner

        opened = CommandRunner(plan.target, options)
    else:
        opened = PythonRunner(Setup(plan.target, options))

    def start() -> Session:
        from loopsim.suite.session import Session

        if recorded is None:
            return Session(runner, options)
        from loopsim.cassette.branching import RecordedSession

        return RecordedSession(runner, recorded, options)

    with opened as runner:
        yield start


def run_plan(
    plan: Plan,
    on_progress: OnProgress = lambda done, total, what: None,
    scenarios: Sequence[Scenario] | None = None,
) -> Report:
    """After Ctrl-C, the report holds the results so far."""
    baseline = plan.load_baseline()
    with chdir(plan.folder), open_session(plan) as start:
        from loopsim.suite.schedule import run_suite

        return run_suite(start, plan.options, on_progress, scenarios).report(plan.heading, baseline)


def run_plans(
    plans: Sequence[Plan], on_progress: OnProgress = lambda done, total, what: None
) -> Iterator[Report]:
    """Each plan's report. Ctrl-C yields the results so far first."""
    for plan in plans:
        plan.load_baseline()  # a bad one is refused before any work is done
    for plan in plans:
        try:
            report = run_plan(plan, on_progress)
        except UsageError as error:
            if len(plans) == 1:
                raise
            from loopsim.verdict.findings import Findings

            report = Findings.of_error(str(error)).report(plan.heading)  # the others get their turn
        yield report
        if report.interrupted:
            raise KeyboardInterrupt


def _outcome(trace: Trace, *, answered: bool) -> Outcome | None:
    """A loop's own `Outcome`, or else one made from what the caller got."""
    if (ending := trace.ending) is None:
        return None
    value = list(ending.yielded) if ending.value is None and ending.yielded else ending.value
    own = value[-1] if isinstance(value, list) and value else value
    if ending.done is not None and isinstance(own, dict):
        return Outcome(ending.done, own.get("reason", ""), own.get("partial"))
    if ending.exception:
        return Outcome(False, f"{ending.exception}: {ending.message}", value)
    reason = f"exit status {ending.exit_code}" if ending.exit_code else ""
    return Outcome(answered, reason or ("" if answered else "returned without an answer"), value)
