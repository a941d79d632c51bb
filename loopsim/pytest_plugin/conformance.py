"""`conformance(target)`: a test for each guard layer and each scenario."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, chdir, suppress
from dataclasses import dataclass
from typing import Any, Unpack

import pytest

from loopsim.api import Settings
from loopsim.baseline import Baseline, compare
from loopsim.config import Plan
from loopsim.errors import UsageError
from loopsim.pytest_plugin.fixture import Place
from loopsim.report.cases import Case, guard_case, scenario_case
from loopsim.report.text import inert
from loopsim.runners.python.runner import PythonRunner
from loopsim.scenario.files import catalogue, select
from loopsim.scenario.schema import Scenario
from loopsim.suite.options import Options
from loopsim.suite.probes import ProbeFailed
from loopsim.suite.schedule import chosen_scenarios
from loopsim.suite.session import Session
from loopsim.verdict.report import CONTROL_ID, LAYERS, Layer, Report

_IMPORTED_AHEAD = 3


def conformance(*targets: Any, **settings: Unpack[Settings]) -> Callable[..., None]:
    """A test to assign to a name that starts with `test_`.

    A target is "file.py:name", the object itself, a command as a list, or a name from
    `[tool.loopsim.targets]`. With none, it covers every target listed there.
    """

    def test(loopsim_case: _Test, _loopsim_sessions: Sessions) -> None:
        case = loopsim_case.run(_loopsim_sessions)
        if case.status == "known":
            pytest.xfail(inert(case.message))
        if case.status == "skip":
            pytest.skip(inert(case.message))
        if case.status != "pass":
            pytest.fail(inert(f"{case.message}\n{case.detail}".strip()), pytrace=False)

    vars(test)["loopsim_suite"] = _Suite(targets, settings)
    return pytest.mark.loopsim(test)


@dataclass(frozen=True)
class _Suite:
    targets: Sequence[Any]
    settings: Settings

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        try:
            plans = Place(metafunc.config, metafunc.definition.path).plans(
                self.targets, self.settings
            )
            tests = [test for plan in plans for test in _tests_of(plan)]
        except UsageError as error:
            raise pytest.Collector.CollectError(inert(f"loopsim: {error}")) from None
        named = len(plans) > 1
        ids = [f"{t.plan.name or t.plan.label}-{t.id}" if named else t.id for t in tests]
        metafunc.parametrize("loopsim_case", tests, ids=ids)


def _tests_of(plan: Plan) -> list[_Test]:
    options, old = plan.options, None
    if plan.baseline:
        old = Baseline.load(plan.baseline).report_for(
            plan.name, plan.label, alone=plan.own_baseline
        )
    layers = () if options.k or options.scenarios else LAYERS
    return [
        _Test(plan, old, CONTROL_ID),
        *(_Test(plan, old, f"guard/{layer}", layer=layer) for layer in layers),
        *(_Test(plan, old, each.id, scenario=each) for each in _scenarios(options)),
    ]


def _scenarios(options: Options) -> list[Scenario]:
    if not options.cassette or options.scenarios:
        return chosen_scenarios(options)
    from loopsim.cassette.branching import RECORDED_CYCLE

    every = [*catalogue(), RECORDED_CYCLE]
    return select(every, options.k) if options.k else every


class Sessions:
    def __init__(self, runners: ExitStack) -> None:
        self._runners = runners
        self._started: dict[int, Session | UsageError] = {}
        self._importing: dict[int, PythonRunner] = {}

    def look_ahead(self, items: Iterable[pytest.Item]) -> None:
        """Start importing the first few targets of these tests side by side."""
        specs = (getattr(item, "callspec", None) for item in items)
        tests = (spec.params.get("loopsim_case") for spec in specs if spec)
        plans = {id(test.plan): test.plan for test in tests if test}.values()
        for plan in list(plans)[:_IMPORTED_AHEAD]:
            if isinstance(plan.target, str) and not plan.options.cassette:
                with suppress(UsageError), chdir(plan.folder):  # its own tests will say so
                    self._importing[id(plan)] = self._runner(plan)

    def _runner(self, plan: Plan) -> PythonRunner:
        runner = PythonRunner(plan.options.setup(plan.target), plan.options.jobs)
        return self._runners.enter_context(runner)

    def of(self, plan: Plan) -> Session:
        if id(plan) not in self._started:
            try:
                self._started[id(plan)] = self._start(plan)
            except UsageError as error:
                self._started[id(plan)] = error
        if isinstance(session := self._started[id(plan)], UsageError):
            raise UsageError(str(session))
        return session

    def _start(self, plan: Plan) -> Session:
        options = plan.options
        if plan.is_command:
            from loopsim.runners.command.runner import CommandRunner
            from loopsim.suite.real_time import CommandSession

            runner = self._runners.enter_context(CommandRunner(plan.target, options))
            return CommandSession(runner, options)
        if options.cassette:
            from loopsim.cassette.branching import open_session

            return self._runners.enter_context(open_session(plan.target, options))()
        return Session(self._importing.get(id(plan)) or self._runner(plan), options)


@dataclass(frozen=True, repr=False)
class _Test:
    """The control run, unless it has a layer or a scenario."""

    plan: Plan
    baseline: Report | None
    id: str
    layer: Layer | None = None
    scenario: Scenario | None = None

    def run(self, sessions: Sessions) -> Case:
        try:
            with chdir(self.plan.folder):
                return self._judge(sessions.of(self.plan))
        except (UsageError, ProbeFailed) as error:
            return Case(self.id, "error", f"could not be judged: {error}")

    def _judge(self, session: Session) -> Case:
        report = self.plan.blank_report()
        report.loop = session.profile.facts()
        if session.drivable and self.layer:
            report.guards[self.layer] = session.measure(self.layer)
        elif session.drivable and self.scenario:
            report.scenarios.append(session.play(self.scenario)[0])
        elif session.control:  # every test then says why, since any may be the only one selected
            report.scenarios.append(session.control[0].model_copy(deep=True))
        else:
            return Case(self.id, "pass")
        if self.baseline:
            compare(report, self.baseline, stalled=not session.drivable)
        if self.layer in report.guards:
            return guard_case(report, self.layer)
        return scenario_case(report, report.scenarios[0])
