"""What a runner is told: once about the target, and then about each run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from loopsim.model.playbook import Playbook
from loopsim.trace import Ceilings

if TYPE_CHECKING:
    from loopsim.engine.engine import Engine
    from loopsim.scenario.schema import Scenario

DEFAULT_TASK = "Look into the history of lighthouses and write up what you find."


@dataclass(frozen=True)
class Setup:
    target: Any  # "file.py:name", "package.module:name", "script.py", or the object itself
    task: str = DEFAULT_TASK
    arguments: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    finish: str | None = None  # may name a tool that carries the answer
    fake_tools: Mapping[str, str] = field(default_factory=dict)  # name -> module:function
    tool_results: Mapping[str, Any] = field(default_factory=dict)
    real_tools: frozenset[str] = frozenset()
    allow_hosts: tuple[str, ...] = ()
    allow_writes: tuple[str, ...] = ()
    allow_exec: bool = False
    starts_at: float | None = None  # the calendar's first moment, as a Unix time
    live: bool = False  # a real run, to be recorded: real time and true randomness

    @property
    def allows_real_io(self) -> bool:
        return bool(self.allow_hosts or self.allow_exec)


@dataclass(frozen=True)
class Job:
    scenario: Scenario
    playbook: Playbook = field(default_factory=Playbook)
    ceilings: Ceilings = field(default_factory=Ceilings)
    spin_seconds: float = 4.0  # of CPU, with no call and no wait
    report_loaded: bool = False
    # Stands in for `Simulation`, with the same arguments, to answer from somewhere else.
    simulation: Callable[..., Engine] | None = None
