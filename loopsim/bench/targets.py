"""What the words after `loopsim bench` stand for, and how each becomes a report."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopsim.bench.other_environment import run_here, run_in_environment
from loopsim.bench.scores import Entry
from loopsim.config import Plan, Project, Values
from loopsim.errors import UsageError
from loopsim.resources import shipped
from loopsim.suite.schedule import OnProgress
from loopsim.verdict.report import Report

# An @ starts the environment only after a whole target, since a folder's name may hold one too.
_IN_ENVIRONMENT = re.compile(r"(.*?(?:\.py|:[\w.]+)|[\w.-]+(?!.*\.py\b))@(.+)")


@dataclass(frozen=True)
class Contender:
    """A target that is yet to be run."""

    name: str
    plan: Plan
    environment: Path | None = None

    def run(self, on_progress: OnProgress = lambda done, total, what: None) -> Entry:
        plan = self.plan.without_baseline()  # a failure that is tolerated is still a failure
        try:
            if self.environment:
                return Entry(self.name, run_in_environment(plan, self.environment))
            return Entry(self.name, run_here(plan, on_progress))
        except UsageError as error:
            return Entry(self.name, problem=str(error))


def line_up(words: Sequence[Any], project: Project, given: Values) -> list[Contender | Entry]:
    """A saved report, or a word that stands for nothing, is an `Entry` already."""
    if words:
        return [each for word in words for each in _meaning(word, project, given)]
    if project.targets:
        return [Contender(plan.name or plan.label, plan) for plan in project.plans([], given)]
    return [
        Contender(f"{file.stem}:{variant}", Plan.of(f"{file}:{variant}", given))
        for file in sorted(shipped("examples/patterns").glob("*.py"))
        for variant in ("Unguarded", "Guarded")
    ]


def _meaning(word: Any, project: Project, given: Values) -> Iterator[Contender | Entry]:
    if isinstance(word, list):
        yield from (Contender(plan.label, plan) for plan in project.plans([word], given))
        return
    try:
        if word.endswith(".json") and word not in project.targets:
            yield from _saved(Path(word))
            return
        split = None if word in project.targets else _IN_ENVIRONMENT.fullmatch(word)
        (plan,) = project.plans([split[1] if split else word], given)
        yield Contender(word, plan, Path(split[2]).expanduser() if split else None)
    except UsageError as error:
        yield Entry(word, problem=str(error))


def _saved(file: Path) -> list[Entry]:
    try:
        data = json.loads(file.read_bytes())
        several = isinstance(data, dict) and data.get("targets")
        reports = [Report.model_validate(each) for each in several or [data]]
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, TypeError, RecursionError):
        raise UsageError(f"{file} is not a report of `loopsim run --json`, schema 1.") from None
    if several:
        return [Entry(f"{file}: {report.name or report.target}", report) for report in reports]
    return [Entry(str(file), reports[0])]
