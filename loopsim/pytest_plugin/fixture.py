"""The `loopsim` fixture, and how a test's target, paths and options are worked out."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

import pytest

from loopsim import api
from loopsim.api import NotApplicable, Run
from loopsim.config import Plan, Project, Values, checked, file_of, moved
from loopsim.errors import UsageError
from loopsim.report.text import inert
from loopsim.scenario.schema import Scenario


class Place:
    """Where a test is. A relative path is looked for beside it, and then from pytest's rootdir."""

    def __init__(self, config: pytest.Config, file: Path) -> None:
        self._seed = config.getoption("loopsim_seed")
        self._folders = (file.parent, config.rootpath, Path.cwd())
        self._project = Project.find(file.parent)

    def path(self, path: str | Path) -> Path:
        return self._folder_with(path) / path

    def _folder_with(self, path: str | Path) -> Path:
        return next((f for f in self._folders if (f / path).exists()), self._folders[0])

    def plans(self, targets: Sequence[Any], settings: Values) -> list[Plan]:
        given = checked(settings) | ({} if self._seed is None else {"seed": self._seed})
        for name in given.keys() & {"baseline", "cassette"}:
            given[name] = self.path(given[name])
        if paths := given.get("scenarios"):
            several = [paths] if isinstance(paths, str | Path) else paths
            given["scenarios"] = [self.path(path) for path in several]
        return self._project.plans([self._target(target) for target in targets], given)

    def _target(self, target: Any) -> Any:
        if isinstance(target, str | Path) and (file := file_of(str(target))):
            return os.path.relpath(moved(str(target), self._folder_with(file)))
        return target


class Simulator:
    """Runs a copy of the target in a sandbox, so the test sees its effects only in the `Run`."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._place = Place(request.config, request.path)

    def play(self, target: Any, scenario: str | Path | Scenario, **settings: Any) -> Run:
        """One scenario. The test is skipped if the scenario does not apply to the loop."""
        __tracebackhide__ = True
        if isinstance(scenario, str | Path) and self._place.path(scenario).is_file():
            scenario = self._place.path(scenario)
        return self._run(target, settings, lambda plan: api.play_plan(plan, scenario))

    def replay(self, target: Any, file: str | Path, **settings: Any) -> Run:
        """A recorded run again. The test fails if the loop's requests depart from it."""
        __tracebackhide__ = True
        found = self._place.path(file)
        run = self._run(target, settings, lambda plan: api.replay_plan(plan, found))
        if run.divergence:
            pytest.fail(inert(f"The run left {found.name}: {run.divergence}"), pytrace=False)
        return run

    def _run(self, target: Any, settings: Values, start: Callable[[Plan], Run]) -> Run:
        __tracebackhide__ = True
        try:
            (plan,) = self._place.plans([target], settings)
            with chdir(plan.folder):
                return start(plan)
        except NotApplicable as why:
            raise pytest.skip.Exception(str(why)) from None
        except UsageError as error:
            raise pytest.fail.Exception(inert(str(error)), pytrace=False) from None
