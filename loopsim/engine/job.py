"""What a runner is told about one run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from loopsim.model.playbook import Playbook
from loopsim.trace import Ceilings

if TYPE_CHECKING:
    from loopsim.engine.engine import Engine, ReplySource
    from loopsim.engine.recorder import Recorder
    from loopsim.engine.scripted import Observer
    from loopsim.engine.tools import ToolSource
    from loopsim.options import Options
    from loopsim.scenario.schema import Scenario


@dataclass(frozen=True)
class Job:
    scenario: Scenario
    playbook: Playbook = field(default_factory=Playbook)
    ceilings: Ceilings = field(default_factory=Ceilings)
    spin_seconds: float = 4.0  # of CPU, with no call and no wait
    ends_at_repeats: bool = False  # otherwise that ceiling is only applied to the trace
    report_loaded: bool = False
    watched_tool: str | None = None  # its own code runs, and where its arguments go is noted
    # Where replies and tool results come from, if not from the scenario.
    replies: Callable[[Engine[Any]], ReplySource] | None = None
    tools: Callable[[Recorder, Options], ToolSource] | None = None
    observer: Callable[[Engine[Any]], Observer] | None = None  # told of each request and reply
