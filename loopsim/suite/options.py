"""The options of a run: the same from the command line, from Python and from pyproject.toml."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from loopsim.engine.job import DEFAULT_TASK, Setup
from loopsim.errors import UsageError, did_you_mean
from loopsim.trace import Ceilings

CORE_LAYERS = ("iterations", "tokens", "time", "progress")
_LAYERS = (*CORE_LAYERS, "recurrence")
_DEFAULT = Ceilings()
_LARGEST = 500_000_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each is named for its flag: `max_calls` is `--max-calls`, and `continue_` is `--continue`."""

    task: str = DEFAULT_TASK
    arg: Mapping[str, Any] = field(default_factory=dict)
    finish: str | None = None
    continue_: str | None = None
    k: Sequence[str] = ()
    scenarios: Sequence[str | Path] = ()
    cassette: str | Path | None = None
    seed: int = 0
    jobs: int | None = None
    max_calls: int = _DEFAULT.model_calls
    max_tool_calls: int = _DEFAULT.tool_calls
    max_tokens: int = _DEFAULT.tokens
    timeout: float = _DEFAULT.seconds
    max_repeats: int = _DEFAULT.repeats
    require: Sequence[str] = CORE_LAYERS
    fake_tool: Mapping[str, str] = field(default_factory=dict)
    tool_result: Mapping[str, Any] = field(default_factory=dict)
    real_tool: Sequence[str] = ()
    allow_host: Sequence[str] = ()
    allow_write: Sequence[str | Path] = ()
    allow_exec: bool = False

    def __post_init__(self) -> None:
        for name in ("k", "scenarios", "require", "real_tool", "allow_host", "allow_write"):
            value = getattr(self, name)
            one = isinstance(value, str | Path)
            object.__setattr__(self, name, (value,) if one else tuple(value))
        layers = [part.strip() for entry in self.require for part in entry.split(",")]
        object.__setattr__(self, "require", tuple(p for p in layers if p not in ("", "none")))
        for layer in set(self.require) - set(_LAYERS):
            hint = did_you_mean(layer, _LAYERS) or f" The layers are: {', '.join(_LAYERS)}."
            raise UsageError(f"--require: there is no layer {layer!r}.{hint}")
        for name in ("jobs", "max_calls", "max_tool_calls", "max_tokens", "timeout", "max_repeats"):
            if (value := getattr(self, name)) is not None and not 0 < value < _LARGEST:
                raise UsageError(f"{_flag(name)} must be more than 0 and less than {_LARGEST:,}.")
        for name in set(self.real_tool) & {*self.fake_tool, *self.tool_result}:
            raise UsageError(f"The tool {name!r} cannot be both real and fake.")

    @property
    def ceilings(self) -> Ceilings:
        return Ceilings(
            self.max_calls, self.max_tool_calls, self.max_tokens, self.timeout, self.max_repeats
        )

    def setup(self, target: Any) -> Setup:
        return Setup(
            target,
            task=self.task,
            arguments=self.arg,
            seed=self.seed,
            finish=self.finish,
            fake_tools=self.fake_tool,
            tool_results=self.tool_result,
            real_tools=frozenset(self.real_tool),
            allow_hosts=tuple(self.allow_host),
            allow_writes=tuple(map(str, self.allow_write)),
            allow_exec=self.allow_exec,
        )

    def command(self, target: str) -> str:
        """The command line that gives the same verdicts, ready for a `-k`."""
        return shlex.join(["loopsim", "run", target, *self._flags()])

    def _flags(self) -> Iterator[str]:
        default = Options()
        for name in (each.name for each in fields(self) if each.name not in ("k", "jobs")):
            value, flag = getattr(self, name), _flag(name)
            if value == getattr(default, name):
                continue
            if value is True:
                yield flag
            elif name == "require":
                yield from (flag, ",".join(value) or "none")
            elif isinstance(value, Mapping):
                for key, item in value.items():
                    text = item if name == "fake_tool" else json.dumps(item, default=repr)
                    yield from (flag, f"{key}={text}")
            else:
                for item in value if isinstance(value, tuple) else [value]:
                    yield from (flag, str(item))


def _flag(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")
