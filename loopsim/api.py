"""The suite, from Python."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from loopsim.config import Plan, Project, checked, target_name
from loopsim.contract import Outcome
from loopsim.errors import UsageError
from loopsim.runners.python.runner import PythonRunner
from loopsim.suite.options import Options
from loopsim.trace import Trace

if TYPE_CHECKING:
    from loopsim.cassette import Divergence
    from loopsim.scenario.schema import Scenario
    from loopsim.suite.schedule import OnProgress
    from loopsim.verdict.report import Report, ScenarioResult

__all__ = ["Run", "Settings", "play", "replay", "run", "run_project", "run_target", "target_name"]


class Settings(TypedDict, total=False):
    """The options of `loopsim run`. `max_calls` is `--max-calls`; `continue_` is `--continue`."""

    task: str
    arg: Mapping[str, Any]
    finish: str
    continue_: str
    k: Sequence[str]
    scenarios: Sequence[str | Path] | Path
    cassette: str | Path
    seed: int
    jobs: int
    max_calls: int
    max_tool_calls: int
    max_tokens: int
    timeout: float
    max_repeats: int
    require: Sequence[str]
    baseline: str | Path
    fake_tool: Mapping[str, str]
    tool_result: Mapping[str, Any]
    real_tool: Sequence[str]
    allow_host: Sequence[str]
    allow_write: Sequence[str | Path] | Path
    allow_exec: bool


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


def run(target: Any, **settings: Unpack[Settings]) -> Report:
    """The whole suite, against "file.py:name", the object itself, or a command as a list."""
    (report,) = run_plans([Plan.of(_as_target(target), checked(settings), own_baseline=True)])
    return report


def run_project(
    *names: str, folder: str | Path = ".", **settings: Unpack[Settings]
) -> list[Report]:
    """The targets that `[tool.loopsim]` lists, or those of them that are named."""
    return list(run_plans(Project.find(Path(folder)).plans(names, checked(settings))))


def play(target: Any, scenario: str | Path | Scenario, **settings: Unpack[Settings]) -> Run:
    """One scenario: an id from the catalogue, a file, or a `Scenario`."""
    return play_plan(Plan.of(_as_target(target), checked(settings)), scenario)


def replay(target: Any, cassette: str | Path, /, **settings: Unpack[Settings]) -> Run:
    """A recorded run again, offline."""
    return replay_plan(Plan.of(_as_target(target), checked(settings)), Path(cassette))


def play_plan(plan: Plan, scenario: str | Path | Scenario) -> Run:
    from loopsim.verdict.case import reached_answer

    chosen = _one_scenario(scenario, plan.options)
    report = run_target(_python_target(plan), plan.options, scenarios=[chosen])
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

    replayed = cassette.replay(file, _python_target(plan), plan.options)
    trace = replayed.trace
    answered = replayed.divergence is None and trace.ending is not None and trace.ending.clean
    return Run(trace, _outcome(trace, answered=answered), divergence=replayed.divergence)


class NotApplicable(UsageError):
    """The scenario needs something that the loop does not have, so nothing was played."""


def run_target(
    target: Any,
    options: Options,
    on_progress: OnProgress = lambda done, total, what: None,
    scenarios: Sequence[Scenario] | None = None,
) -> Report:
    if options.cassette:
        from loopsim.cassette.branching import run_from_cassette

        return run_from_cassette(target, target_name(target), options, on_progress, scenarios)
    with PythonRunner(options.setup(target), options.jobs) as runner:
        # Imported only now, so that it loads while the runner is importing the target.
        from loopsim.suite.schedule import run_suite

        return run_suite(runner, target_name(target), options, on_progress, scenarios)


def run_plans(
    plans: Sequence[Plan], on_progress: OnProgress = lambda done, total, what: None
) -> Iterator[Report]:
    """Each plan's report, held against its baseline. Ctrl-C yields the results so far first."""
    baselines = {}
    for file in {plan.baseline for plan in plans if plan.baseline}:
        from loopsim.baseline import Baseline

        baselines[file] = Baseline.load(file)
    for plan in plans:
        try:
            with chdir(plan.folder):
                report = _run_plan(plan, on_progress)
        except UsageError as error:
            if len(plans) == 1:
                raise
            report = _could_not_start(plan, error)  # the other targets still get their turn
        except KeyboardInterrupt as interrupt:
            if not hasattr(interrupt, "report"):
                raise
            report = interrupt.report
        report.name, report.rerun = plan.name, plan.rerun or report.rerun
        if plan.baseline:
            baselines[plan.baseline].apply(report, alone=plan.own_baseline)
        yield report
        if report.interrupted:
            raise KeyboardInterrupt


def _run_plan(plan: Plan, on_progress: OnProgress) -> Report:
    if plan.is_command:
        from loopsim.runners.command.command import run_command

        return run_command(plan.target, plan.options, on_progress)
    return run_target(plan.target, plan.options, on_progress)


def _could_not_start(plan: Plan, error: UsageError) -> Report:
    from loopsim.verdict.report import CONTROL_ID, ScenarioResult

    control = ScenarioResult(id=CONTROL_ID, pattern="healthy", verdict="error", reason=str(error))
    return plan.blank_report().model_copy(update={"scenarios": [control]})


def _python_target(plan: Plan) -> Any:
    if plan.is_command:
        raise UsageError("This takes a Python target. For a command, use run(command, k=ID).")
    return plan.target


def _as_target(target: Any) -> Any:
    return str(target) if isinstance(target, Path) else target


def _one_scenario(scenario: str | Path | Scenario, options: Options) -> Scenario:
    from loopsim.suite.schedule import chosen_scenarios

    if not isinstance(scenario, str | Path):
        return scenario
    if isinstance(scenario, Path) or scenario.endswith((".yaml", ".yml", ".py")):
        found = chosen_scenarios(replace(options, scenarios=[scenario]))
    else:
        found = chosen_scenarios(replace(options, k=[scenario]))
    if len(found) > 1:
        ids = ", ".join(each.id for each in found[:3])
        raise UsageError(f"{str(scenario)!r} matches {len(found)} scenarios. Name one: {ids}")
    return found[0]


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
