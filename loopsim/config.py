"""`[tool.loopsim]`, and how it combines with flags into a plan for each target."""

from __future__ import annotations

import os
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

from loopsim.errors import UsageError, did_you_mean
from loopsim.options import FLAGS, FORMATS, Options, as_tuple

if TYPE_CHECKING:
    from loopsim.verdict.baseline import Baseline
    from loopsim.verdict.report import Heading

_WHAT_TO_RUN = {"target": str, "command": list[str]}
_WORDS = {
    "int": "an integer",
    "float": "a number",
    "bool": "a boolean",
    "string": "a string",
    "list": "a list",
    "dict": "a table",
}

Values = dict[str, Any]  # settings by their Python names, such as `max_calls`


@dataclass(frozen=True)
class Plan:
    """One target with everything that applies to it. Relative paths start at `folder`."""

    target: Any  # as for `PythonRunner`, or a command as a list of words
    options: Options
    name: str | None = None  # in `[tool.loopsim.targets]`
    folder: Path = field(default_factory=Path.cwd)
    own_baseline: bool = True  # named for this target alone, so it applies even after a rename
    given: Values | None = None  # set where a rerun gets the other options from pyproject.toml
    listed: bool = False  # and the target too

    @classmethod
    def of(cls, target: Any, values: Values, **fields: Any) -> Plan:
        files: Values = {
            n: Path(values[n]).resolve() for n in ("baseline", *FORMATS) if values.get(n)
        }
        options = Options(**(values | files))
        target = f"--script {options.script}" if options.script else target
        if options.cassette and type(target) is list:
            raise UsageError("--cassette needs a Python target. A command can use `loopsim serve`.")
        return cls(str(target) if isinstance(target, Path) else target, options, **fields)

    @property
    def is_command(self) -> bool:
        return type(self.target) is list

    @property
    def python_target(self) -> Any:
        if self.is_command:
            raise UsageError("This takes a Python target. A command can use `loopsim serve`.")
        return self.target

    @property
    def label(self) -> str:
        return _line(self.target) if self.is_command else target_name(self.target)

    @property
    def files(self) -> dict[str, Path]:
        """Where to write each format."""
        return {name: Path(file) for name in FORMATS if (file := getattr(self.options, name))}

    def rerun(self, *more: str) -> str:
        """The command line that gives the same verdicts."""
        options = self.options if self.given is None else Options(**self.given)
        flags = [*options.flags(also=self.given or ()), *more]
        if self.is_command and not self.listed:
            return _line(["loopsim", "run", *flags, "--", *self.target])
        target = self.name if self.listed else None if self.options.script else self.label
        return _line(["loopsim", "run", *filter(None, [target]), *flags])

    @property
    def heading(self) -> Heading:
        from loopsim.verdict.report import Heading

        return Heading(
            self.label,
            self.options.seed,
            self.name,
            self.rerun(),
            self.own_baseline,
            self.is_command,
        )

    def load_baseline(self) -> Baseline | None:
        if not self.options.baseline:
            return None
        from loopsim.verdict.baseline import Baseline

        return Baseline.load(Path(self.options.baseline))

    def without_baseline(self) -> Plan:
        return replace(self, options=replace(self.options, baseline=None))


def _line(words: list[str]) -> str:
    from loopsim.secrets import redact_words

    return shlex.join(redact_words(words))


def target_name(target: Any) -> str:
    if isinstance(target, str):
        return target
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{named.__module__}:{named.__qualname__}"


@dataclass(frozen=True)
class Project:
    folder: Path
    shared: Values = field(default_factory=dict)
    targets: dict[str | None, Values] = field(default_factory=dict)  # None: the top table's own

    @classmethod
    def find(cls, start: Path) -> Project:
        """The nearest pyproject.toml with a `[tool.loopsim]`, up to the root of the repository."""
        start = start.absolute()
        for folder in (start, *start.parents):
            if (table := _read_table(folder / "pyproject.toml")) is not None:
                return _parse(folder / "pyproject.toml", table)
            if (folder / ".git").exists():
                break
        return cls(start)

    def plans(self, targets: Sequence[Any], given: Values) -> list[Plan]:
        """For these targets or names, or with none for all that the project lists."""
        if given.get("script"):
            if targets:
                raise UsageError("--script takes the place of a TARGET. Give one or the other.")
            targets = [None]
        if not targets and not self.targets:
            raise UsageError(
                "There is nothing to run. Give a TARGET such as agent.py:run, or list targets "
                "under [tool.loopsim.targets] in pyproject.toml."
            )
        plans = [self._plan(target, given) for target in targets]
        plans = plans or [self._listed(name, given) for name in self.targets]
        return [replace(p, own_baseline=len(plans) == 1 and "baseline" in given) for p in plans]

    def _plan(self, target: Any, given: Values) -> Plan:
        if isinstance(target, str):
            if target in self.targets:
                return self._listed(target, given)
            names = list(filter(None, self.targets))
            if names and not set(target) & set(":./\\") and not os.path.exists(target):
                hint = did_you_mean(target, names) or f" It has: {', '.join(names)}."
                raise UsageError(f"[tool.loopsim.targets] has no {target!r}.{hint}")
            same = [
                name
                for name, own in self.targets.items()
                if moved(own.get("target", ""), self.folder) == moved(target, Path.cwd())
            ]
            if len(same) == 1:
                return self._listed(same[0], given)
        values = _merged(self._anchored(self.shared), given)
        return Plan.of(target, values, given=given if self.shared else None)

    def options(self, given: Values) -> Options:
        """For a command that takes no target."""
        return Options(**_merged(self._anchored(self.shared), given))

    def _listed(self, name: str | None, given: Values) -> Plan:
        own = self._anchored(self.targets[name])
        target = own.pop("target", None) or own.pop("command", None)
        given_here = _anchored(given, Path.cwd())
        values = _merged(_merged(self._anchored(self.shared), own), given_here)
        return Plan.of(target, values, name=name, folder=self.folder, given=given, listed=True)

    def _anchored(self, values: Values) -> Values:
        return _anchored(values, self.folder)


def file_of(target: str) -> str | None:
    file = target if target.endswith(".py") else target.rpartition(":")[0]
    return file if file.endswith(".py") else None


def moved(target: str, folder: Path) -> str:
    """A `file.py:name` that is relative to `folder`, made absolute. A module stays as it is."""
    return os.path.normpath(folder / target) if file_of(target) else target


def _anchored(values: Values, folder: Path) -> Values:
    found = dict(values)
    for name in (name for name in found if name in FLAGS and FLAGS[name].is_path):
        value = found[name]
        one = isinstance(value, str | Path)
        paths = [folder / Path(path).expanduser() for path in ([value] if one else value or ())]
        found[name] = paths[0] if one else value and paths
    if "fake_tool" in found:
        found["fake_tool"] = {tool: moved(at, folder) for tool, at in found["fake_tool"].items()}
    return found


def _merged(under: Values, over: Values) -> Values:
    """Tables combine name by name, anything else is replaced, and a tool is as `over` has it."""
    merged = dict(under)
    real = as_tuple(over.get("real_tool", ()))
    for name in merged.keys() & {"fake_tool", "tool_result"}:
        merged[name] = {tool: value for tool, value in merged[name].items() if tool not in real}
    if "real_tool" in merged:
        fake = {*over.get("fake_tool", ()), *over.get("tool_result", ())}
        merged["real_tool"] = [tool for tool in as_tuple(merged["real_tool"]) if tool not in fake]
    for name, value in over.items():
        merged[name] = {**merged.get(name, {}), **value} if isinstance(value, Mapping) else value
    return merged


# Reading and checking


def _read_table(file: Path) -> Any:
    try:
        data = file.read_bytes() if file.is_file() else b""
        if b"loopsim" not in data.replace(b"\0", b""):  # another tool's mistakes are not ours
            return None
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}.") from None
    return tools.get("loopsim") if isinstance(tools, dict) else None


def _parse(file: Path, table: Any) -> Project:
    where = f"{os.path.relpath(file)} [tool.loopsim]"
    shared = _settings(table, where, _WHAT_TO_RUN | {"targets": dict[str, Any]})
    listed = shared.pop("targets", {})
    targets: dict[str | None, Values] = {}
    if own := {key: shared.pop(key) for key in shared.keys() & {*_WHAT_TO_RUN, "script"}}:
        if listed:
            raise UsageError(f"{where}: beside 'targets', move {min(own)!r} there, with a name.")
        targets[None] = _runnable(own, where)
    for name, entry in listed.items():
        place = f"{where[:-1]}.targets.{name}]"
        values = _settings({"target": entry} if type(entry) is str else entry, place, _WHAT_TO_RUN)
        targets[name] = _runnable(values, place)
    return Project(file.parent, shared, targets)


def _runnable(values: Values, where: str) -> Values:
    given = values.keys() & {*_WHAT_TO_RUN, "script"}
    if len(given) != 1 or not values[given.pop()]:
        raise UsageError(
            f'{where}: give either target = "agent.py:run", command = ["node", "agent.js"] '
            'or script = "NAME".'
        )
    return values


def _settings(table: Any, where: str, extra: Mapping[str, Any]) -> Values:
    if not isinstance(table, dict):
        raise UsageError(f"{where} must be a table.")
    kinds = {**_kinds(), **extra}
    names = {flag.key: name for name, flag in FLAGS.items()} | {name: name for name in extra}
    names["j"] = "jobs"
    _check(table, {key: kinds[name] for key, name in names.items()}, f"{where}: ", "key")
    values = {names[key]: value for key, value in table.items()}
    try:
        Plan.of(None, {name: value for name, value in values.items() if name not in extra})
    except UsageError as error:
        raise UsageError(f"{where}: {str(error).removeprefix('--')}") from None
    return values


def checked(values: Mapping[str, Any]) -> Values:
    """Options that were given as keyword arguments."""
    given = {name: value for name, value in values.items() if value is not None}
    _check(given, _kinds(), "", "option")
    return given


def _check(values: Mapping[str, Any], kinds: Mapping[str, Any], where: str, noun: str) -> None:
    from pydantic import TypeAdapter, ValidationError

    for key, value in values.items():
        if key not in kinds:
            hint = did_you_mean(key, kinds) or f" The {noun}s are: {', '.join(kinds)}."
            raise UsageError(f"{where}unknown {noun} {key!r}.{hint}")
        stands_for_list = isinstance(value, str | Path) and "Sequence" in str(kinds[key])
        try:
            TypeAdapter(kinds[key]).validate_python(
                [value] if stands_for_list else value, strict=True
            )
        except ValidationError as error:
            problem = error.errors()[0]
            kind = problem["type"].removesuffix("_type")
            wanted = _WORDS.get(
                kind, "a list" if "Sequence" in problem["msg"] else "something else"
            )
            raise UsageError(
                f"{where}{key} should be {wanted}, not {problem['input']!r}."
            ) from None


@cache
def _kinds() -> dict[str, Any]:
    return get_type_hints(Options)
