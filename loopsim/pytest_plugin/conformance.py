"""`conformance(target)`: a test for each guard layer and each scenario."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, chdir, suppress
from dataclasses import dataclass
from typing import Any

import pytest

from loopsim.api import open_session
from loopsim.config import Plan, Values
from loopsim.errors import UsageError
from loopsim.pytest_plugin.fixture import Place
from loopsim.report.cases import Case, cost_case, guard_case, scenario_case
from loopsim.report.text import inert
from loopsim.scenario.schema import Scenario
from loopsim.suite.options import chosen_scenarios, measures_guards
from loopsim.suite.probes import ProbeFailed
from loopsim.suite.schedule import run_suite
from loopsim.suite.session import Session
from loopsim.verdict.baseline import Baseline
from loopsim.verdict.findings import Findings
from loopsim.verdict.report import CONTROL_ID, LAYERS, Layer

_IMPORTED_AHEAD = 3
_COST_ID = "guard/dollars"


def conformance(*targets: Any, **settings: Any) -> Callable[..., None]:
    """A test to assign to a name that starts with `test_`.

    A target is "file.py:name", the object itself, a command as a list, or a name from
    `[tool.loopsim.targets]`. With none, it covers every target listed there.
    """

    def test(loopsim_case: _Test, _loopsim_sessions: Sessions) -> None:
        case = loopsim_case.run(_loopsim_sessions)
        if case.status in ("known", "new"):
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
    settings: Values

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
    options, old = plan.options, plan.load_baseline()
    layers = LAYERS if measures_guards(options) else ()
    return [
        _Test(plan, old, CONTROL_ID),
        *(_Test(plan, old, f"guard/{layer}", layer=layer) for layer in layers),
        *([_Test(plan, old, _COST_ID)] if layers and options.max_dollars else []),
        *(_Test(plan, old, each.id, scenario=each) for each in chosen_scenarios(options)),
    ]


class Sessions:
    def __init__(self, runners: ExitStack) -> None:
        self._runners = runners
        self._started: dict[int, Session | UsageError] = {}
        self._importing: dict[int, Callable[[], Session]] = {}

    def look_ahead(self, items: Iterable[pytest.Item]) -> None:
        """Start importing the first few targets of these tests side by side."""
        specs = (getattr(item, "callspec", None) for item in items)
        tests = (spec.params.get("loopsim_case") for spec in specs if spec)
        plans = {id(test.plan): test.plan for test in tests if test}.values()
        for plan in list(plans)[:_IMPORTED_AHEAD]:
            if isinstance(plan.target, str):
                with suppress(UsageError), chdir(plan.folder):  # its own tests will say so
                    self._open(plan)

    def _open(self, plan: Plan) -> Callable[[], Session]:
        if id(plan) not in self._importing:
            self._importing[id(plan)] = self._runners.enter_context(open_session(plan))
        return self._importing[id(plan)]

    def of(self, plan: Plan) -> Session:
        if id(plan) not in self._started:
            try:
                self._started[id(plan)] = self._open(plan)()
            except UsageError as error:
                self._started[id(plan)] = error
        if isinstance(session := self._started[id(plan)], UsageError):
            raise UsageError(str(session))
        return session


@dataclass(frozen=True, repr=False)
class _Test:
    """The control run, unless it has a layer or a scenario."""

    plan: Plan
    baseline: Baseline | None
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
        options, heading = self.plan.options, self.plan.heading
        if self.id == _COST_ID:  # the worst case rests on every run of the suite
            whole = run_suite(lambda: session, options, lambda done, total, what: None)
            if (worst := whole.report(heading, self.baseline).worst_case) is None:
                raise KeyboardInterrupt
            return cost_case(worst)
        found = Findings(session.profile.facts(), stalled=not session.drivable, options=options)
        if session.drivable and self.layer:
            found.guards[self.layer] = session.measure(self.layer)
        elif session.drivable and self.scenario:
            found.add(*session.play(self.scenario))
        elif session.control:  # every test then says why, since any may be the only one selected
            found.add(*session.control)
        else:
            return Case(self.id, "pass")
        report = found.report(heading, self.baseline)
        if self.layer in report.guards:
            return guard_case(report, self.layer)
        return scenario_case(report, report.scenarios[0])
