"""Reading scenario files and the catalogue, with errors that name the file, line and key."""

from __future__ import annotations

import re
import runpy
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from loopsim.errors import UsageError, did_you_mean
from loopsim.resources import shipped
from loopsim.safe_yaml import load_yaml
from loopsim.scenario.schema import FORMAT_VERSION, PATTERNS, Earlier, ReportedUsage, Scenario, Step

MAX_FILE_BYTES = 1_000_000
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
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"{file}: a scenario file may hold at most {MAX_FILE_BYTES:,} bytes.")
    try:
        text = file.read_text(encoding="utf-8-sig")
        if file.suffix == ".py":
            return _load_functions(file, text)
        data = load_yaml(text)
    except UnicodeDecodeError as error:
        raise UsageError(f"{file}: not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{file}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{file}: not valid YAML: {error}") from None
    return [_validate(file, text, data)]


def _load_functions(file: Path, text: str) -> list[Scenario]:
    if "loopsim" not in text or not re.search(r"@(\w+\.)*scripted\(|\bScenario\(", text):
        return []  # an agent that is kept beside the scenarios must not be run here
    try:
        names = runpy.run_path(str(file))
    except Exception as error:
        raise UsageError(f"{file}: {type(error).__name__}: {error}") from None
    return [value for value in names.values() if isinstance(value, Scenario)]


def _validate(file: Path, text: str, data: Any) -> Scenario:
    if not isinstance(data, dict):
        what = "is empty" if data is None else "is not a mapping"
        raise UsageError(f"{file}: {what}. A scenario has the keys version, id and cycle.")
    version = data.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UsageError(f"{file}: format version {version} needs a newer loopsim.")
    if twice := _repeated_key(yaml.compose(text, yaml.CSafeLoader)):
        line = twice.start_mark.line + 1
        raise UsageError(f"{file}:{line}: the key {twice.value!r} is given twice.")
    try:
        return Scenario.model_validate(data)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, which is the less useful message.
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        line, key = _locate(text, problem["loc"])
        raise UsageError(f"{file}:{line}: {_explain(problem, key)}") from None


def _repeated_key(node: yaml.Node | None) -> yaml.Node | None:
    """YAML keeps the last of two equal keys, which would drop steps without a word."""
    children = node.value if isinstance(node, yaml.SequenceNode) else []
    if isinstance(node, yaml.MappingNode):
        first: dict[str, yaml.Node] = {}
        for key, child in node.value:
            if first.setdefault(str(key.value), key) is not key:
                return key  # type: ignore[no-any-return]
            children.append(child)
    return next(filter(None, map(_repeated_key, children)), None)


def _locate(text: str, path: Sequence[str | int]) -> tuple[int, str]:
    node, line, key = yaml.compose(text, yaml.CSafeLoader), 0, ""
    for part in path:
        if isinstance(node, yaml.MappingNode):
            for name, child in node.value:
                if name.value == str(part):
                    node, line, key = child, name.start_mark.line, name.value
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            node = node.value[part]
            line = node.start_mark.line
    return line + 1, key


def _explain(problem: ErrorDetails, key: str) -> str:
    path = problem["loc"]
    match problem["type"]:
        case "extra_forbidden":
            within = Earlier if path[-2:-1] == ("earlier",) else ReportedUsage
            owner = Scenario if len(path) == 1 else Step if isinstance(path[-2], int) else within
            known = [name for name in owner.model_fields if name != "function"]
            hint = did_you_mean(key, known) or f" The keys are: {', '.join(known)}."
            return f"unknown key {key!r}.{hint}"
        case "missing":
            example = f" Add 'version: {FORMAT_VERSION}'." if path == ("version",) else ""
            return f"the key {path[-1]!r} is missing.{example}"
        case "literal_error" | "enum":
            expected = problem["ctx"]["expected"]
            hint = did_you_mean(str(problem["input"]), re.findall(r"'([^']+)'", expected))
            return f"{key}: {problem['input']!r} is not one of {expected}.{hint}"
        case "string_pattern_mismatch":
            return f"id: {problem['input']!r} should look like 'endless-tools/my-case'."
        case "tuple_type":
            return f"{key}: expected a list, with a dash before each entry."
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}." if key else f"{message}."
