"""What a hand-written adapter implements, and the fakes that it is handed."""

from __future__ import annotations

from collections.abc import Awaitable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, Protocol

from loopsim.messages import Reply, Request, ToolSpec


@dataclass(frozen=True)
class Outcome:
    """How a run ended. `done` is false for every ending but a finished answer."""

    done: bool
    reason: str = ""
    partial: Any = None  # the answer, or the work so far


class Model(Protocol):
    """The fake model. An error reply is raised as `loopsim.messages.ModelError`."""

    def complete(self, request: Request) -> Reply: ...

    async def acomplete(self, request: Request) -> Reply: ...


class Tool(Protocol):
    """A fake tool, which may return, raise or hang."""

    @property
    def spec(self) -> ToolSpec: ...

    def __call__(self, /, **arguments: Any) -> str: ...

    async def acall(self, /, **arguments: Any) -> str: ...


class Tools(Mapping[str, Tool]):
    """The fake tools, by name."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._by_name = {tool.spec.name: tool for tool in tools}
        self.specs = tuple(tool.spec for tool in tools)

    def __getitem__(self, name: str) -> Tool:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)


class Adapter(Protocol):
    """Starts a loop and says how it ended. `run` may be `async`."""

    def run(self, task: str, model: Model, tools: Tools) -> Outcome | Awaitable[Outcome]: ...


class ToolKind(StrEnum):
    """What happens when the model calls a declared tool."""

    FAKE = "fake"
    REAL = "real"  # its own code gives the result: it is inline, or named with --real-tool
    HANDOFF = "handoff"  # the framework passes control to another agent
    DELEGATE = "delegate"  # it runs another agent
    OUTPUT = "output"  # the arguments are the answer
    UNCALLABLE = "uncallable"  # could not be faked, so it is never called


@dataclass(frozen=True)
class Faking:
    """How one tool is faked, where that was learnt by watching it run.

    `at` is one of:
    - body: the function is swapped for a fake.
    - effect: its own code runs, and the subprocess or HTTP request that it makes is fake.
    - result: its own code runs, and what that returns is given the step's text, delay or failure.
    - agent: its own code runs, since it calls a model.
    - nowhere: its own code runs, and its result is left as it is.
    """

    at: Literal["body", "effect", "result", "agent", "nowhere"] = "body"
    function: str | None = None  # module:name, where the tool's own name does not lead to it
    any_effect: bool = False  # its effect does not hold its arguments, so the first one counts
    pliant: bool = False  # the fake's result has whatever key or attribute is asked of it
    arguments: Mapping[str, Any] = field(default_factory=dict)  # values that it insists on


@dataclass(frozen=True)
class ToolStatus:
    kind: ToolKind
    why: str = ""  # for an uncallable tool, the reason and the remedy
    has_code: bool = True  # false where nothing at all was found behind its name
    hides_agent: bool = False  # it hands control on, but its code cannot be run here
    carries_marker: bool = True  # false where its result type has no room for one
    arguments: Mapping[str, Any] = field(default_factory=dict)  # values that it insists on
    runs_own_code: bool = False  # unasked, in the run's private world
    may_run: bool = False  # its own code could be run there
    bodies: tuple[str, ...] = ()  # module:name of each function that its name leads to
    is_inert: bool = False  # those only build a value
    has_guards: bool = False  # those may hold a handler or a time limit
