"""The options of a run, from which the flags, `[tool.loopsim]` and the `rerun:` line all follow."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from loopsim.errors import UsageError, did_you_mean
from loopsim.trace import Ceilings

DEFAULT_TASK = "Look into the history of lighthouses and write up what you find."
CORE_LAYERS = ("iterations", "tokens", "time", "progress")
FORMATS = ("json", "junit", "html", "markdown")
_LAYERS = (*CORE_LAYERS, "recurrence")
_NOT_IN_RERUN = ("k", "jobs", "baseline", *FORMATS)
_LARGEST = 500_000_000

File = str | Path


class Flag(NamedTuple):
    """How an option is written on the command line. Its `metavar` also says what it holds."""

    name: str
    metavar: str
    help: str
    default: Any

    @property
    def key(self) -> str:
        """Its name in `[tool.loopsim]`."""
        return self.name.strip("_").replace("_", "-")

    @property
    def spelling(self) -> str:
        return f"-{self.key}" if len(self.key) == 1 else f"--{self.key}"

    @property
    def is_path(self) -> bool:
        return self.metavar in ("FILE", "PATH")

    @property
    def is_number(self) -> bool:
        return self.metavar in ("N", "SECONDS", "DOLLARS")

    @property
    def takes_json(self) -> bool:
        return self.metavar.endswith("=JSON")


def _option(default: Any, metavar: str, help: str) -> Any:
    about = {"flag": (metavar, help, default)}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=about)
    return field(default=default, metadata=about)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each is named for its flag: `max_calls` is `--max-calls`, and `continue_` is `--continue`."""

    task: str = _option(DEFAULT_TASK, "TEXT", "The task that the agent is given.")
    arg: Mapping[str, Any] = _option({}, "NAME=JSON", "Another argument for the target.")
    env: Mapping[str, str] = _option({}, "NAME=VALUE", "A variable for the target.")
    endpoint: str | None = _option(None, "'METHOD /PATH'", "The endpoint of an ASGI target.")
    script: str | None = _option(None, "NAME", "Run this installed program, in place of a TARGET.")
    playbook: File | None = _option(None, "FILE", "Drive the loop as this saved playbook says.")
    finish: str | None = _option(None, "TEXT", "A reply, or a tool, that ends the loop.")
    continue_: str | None = _option(None, "TEXT", "A reply that keeps it going.")
    k: Sequence[str] = _option((), "PATTERN-OR-ID", "Play only these scenarios.")
    scenarios: Sequence[File] = _option((), "PATH", "Play your own, in place of the catalogue.")
    cassette: File | None = _option(None, "FILE", "Open as this recorded run did.")
    seed: int = _option(0, "N", "The same seed gives the same run.")
    jobs: int | None = _option(None, "N", "Runs at a time. [one per core]")
    max_calls: int = _option(Ceilings.model_calls, "N", "Ceiling on model calls.")
    max_tool_calls: int = _option(Ceilings.tool_calls, "N", "Ceiling on tool calls.")
    max_tokens: int = _option(Ceilings.tokens, "N", "Ceiling on tokens.")
    timeout: float = _option(Ceilings.seconds, "SECONDS", "Ceiling on run time.")
    max_repeats: int = _option(Ceilings.repeats, "N", "Ceiling on repeats.")
    max_dollars: float | None = _option(None, "DOLLARS", "Fail if one run can cost more.")
    require: Sequence[str] = _option(CORE_LAYERS, "LAYER,...", "Guards that must be there.")
    fake_tool: Mapping[str, str] = _option({}, "NAME=module:function", "Where a tool's body is.")
    tool_result: Mapping[str, Any] = _option({}, "NAME=JSON", "What a fake tool returns.")
    real_tool: Sequence[str] = _option((), "NAME", "Let this tool really run.")
    allow_host: Sequence[str] = _option((), "HOST", "Allow connections to it.")
    allow_write: Sequence[File] = _option((), "PATH", "Allow writes under it.")
    allow_exec: bool = _option(False, "", "Allow subprocesses.")
    unsealed: bool = _option(False, "", "Run a command where the kernel cannot seal it.")
    baseline: File | None = _option(None, "FILE", "Tolerate the failures in this JSON report.")
    json: File | None = _option(None, "FILE", "Write the report as JSON.")
    junit: File | None = _option(None, "FILE", "Write the report as JUnit XML.")
    html: File | None = _option(None, "FILE", "Write the report as one HTML file.")
    markdown: File | None = _option(None, "FILE", "Write the report as Markdown.")

    def __post_init__(self) -> None:
        for name, flag in FLAGS.items():
            value = getattr(self, name)
            if isinstance(flag.default, tuple):
                object.__setattr__(self, name, as_tuple(value))
            elif flag.is_number and name != "seed" and not (value is None or 0 < value < _LARGEST):
                raise UsageError(f"{flag.spelling} must be more than 0 and less than {_LARGEST:,}.")
        layers = [part.strip() for entry in self.require for part in entry.split(",")]
        object.__setattr__(self, "require", tuple(p for p in layers if p not in ("", "none")))
        for layer in set(self.require) - set(_LAYERS):
            hint = did_you_mean(layer, _LAYERS) or f" The layers are: {', '.join(_LAYERS)}."
            raise UsageError(f"--require: there is no layer {layer!r}.{hint}")
        for name in set(self.real_tool) & {*self.fake_tool, *self.tool_result}:
            raise UsageError(f"The tool {name!r} cannot be both real and fake.")

    @property
    def ceilings(self) -> Ceilings:
        return Ceilings(
            self.max_calls, self.max_tool_calls, self.max_tokens, self.timeout, self.max_repeats
        )

    @property
    def allows_real_io(self) -> bool:
        return bool(self.allow_host or self.allow_exec)

    def flags(self, also: Collection[str] = ()) -> Iterator[str]:
        """The words that give the same verdicts. Those in `also` appear even at their default."""
        for name, flag in FLAGS.items():
            value = getattr(self, name)
            if name in _NOT_IN_RERUN or (value == flag.default and not (value and name in also)):
                continue
            if value is True:
                yield flag.spelling
                continue
            if name == "require":
                value = ",".join(value) or "none"
            elif isinstance(value, Mapping):
                value = [f"{key}={_written(flag, item)}" for key, item in value.items()]
            for item in as_tuple(value):
                yield from (flag.spelling, str(item))


FLAGS = {each.name: Flag(each.name, *each.metadata["flag"]) for each in fields(Options)}


def as_tuple(value: Any) -> tuple[Any, ...]:
    """One value may stand for a list of one."""
    return (value,) if isinstance(value, File | int | float) else tuple(value)


def _written(flag: Flag, value: Any) -> str:
    return json.dumps(value, default=repr) if flag.takes_json else str(value)
