"""Reading scenario files and the catalogue, with errors that name the file, line and key."""

from __future__ import annotations

import re
import runpy
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import yaml

from loopsim.errors import UsageError, did_you_mean
from loopsim.resources import shipped
from loopsim.scenario.documents import read_document, read_text
from loopsim.scenario.schema import FORMAT_VERSION, PATTERNS, Scenario

_SUFFIXES = (".yaml", ".yml", ".py")


@cache
def catalogue() -> tuple[Scenario, ...]:
    scenarios = load_scenarios([shipped("scenarios")])
    return tuple(sorted(scenarios, key=lambda scenario: PATTERNS.index(scenario.pattern)))


def load_scenarios(paths: Iterable[Path]) -> list[Scenario]:
    """The scenarios in some files and folders."""
    found: dict[str, tuple[Path, Scenario]] = {}
    for path in paths:
        in_path = [(file, one) for file in _files(path) for one in _load_file(file)]
        if not in_path:
            raise UsageError(f"{path} holds no scenario (*.yaml, *.yml, or *.py with @scripted).")
        for file, scenario in in_path:
            first, _ = found.setdefault(scenario.id, (file, scenario))
            if found[scenario.id][1] is not scenario and first.resolve() != file.resolve():
                raise UsageError(f"{file}: the id {scenario.id!r} is already used by {first}.")
    return [scenario for _, scenario in found.values()]


def select(scenarios: Sequence[Scenario], selectors: Iterable[str]) -> list[Scenario]:
    """Those that match an id, else a pattern, else a glob or a part of an id."""
    chosen: set[str] = set()
    for selector in selectors:
        matches = (
            [s.id for s in scenarios if s.id == selector]
            or [s.id for s in scenarios if s.pattern == selector]
            or [s.id for s in scenarios if fnmatchcase(s.id, f"*{selector}*")]
        )
        if not matches:
            names = [name for s in scenarios for name in (s.id, s.pattern)]
            hint = did_you_mean(selector, names) or " `loopsim list` shows them all."
            raise UsageError(f"No scenario matches {selector!r}.{hint}")
        chosen.update(matches)
    return [scenario for scenario in scenarios if scenario.id in chosen]


def dump_scenario(scenario: Scenario, without: set[str] | None = None) -> str:
    data = scenario.model_dump(mode="json", exclude_unset=True, exclude=without)
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=100)


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise UsageError(f"{path}: no such scenario file or folder.")
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES)
    return sorted(file for file in files if file.is_file() and not file.name.startswith("."))


def _load_file(file: Path) -> list[Scenario]:
    if file.suffix == ".py":
        return _load_functions(file, read_text(file, "scenario"))
    return [read_document(file, Scenario, "scenario", FORMAT_VERSION)]


def _load_functions(file: Path, text: str) -> list[Scenario]:
    if "loopsim" not in text or not re.search(r"@(\w+\.)*scripted\(|\bScenario\(", text):
        return []  # an agent that is kept beside the scenarios must not be run here
    try:
        names = runpy.run_path(str(file))
    except Exception as error:
        raise UsageError(f"{file}: {type(error).__name__}: {error}") from None
    return [value for value in names.values() if isinstance(value, Scenario)]
