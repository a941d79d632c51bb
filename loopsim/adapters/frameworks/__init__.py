"""Built-in adapters. Each module here defines one `Framework` subclass, and is found by itself.

A module imports its framework only inside methods, which run only once the target has loaded it.
"""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any, ClassVar

from loopsim.contract import ToolKind


@dataclass(frozen=True)
class FoundTool:
    """What a framework's tool object does when the model calls it."""

    name: str  # on the wire
    kind: ToolKind = ToolKind.FAKE
    bodies: tuple[Any, ...] = ()  # callables that lead to the code to swap; None is passed over
    own_code: bool = False  # the bodies do this tool's work alone, even if a library holds them
    arguments: Mapping[str, Any] = field(default_factory=dict)  # values that it insists on
    # Where the bodies are a library's: methods that each call goes through, on a tool with `.name`.
    gates: tuple[tuple[type, str], ...] = ()
    # Turns the fake's value and its plain text into what the framework expects back.
    as_result: Callable[[Any, str], Any] | None = None
    # Control flow in the user's own code has to run, so it may do no more than make `builds`.
    runs: tuple[Any, ...] = ()
    builds: tuple[type, ...] = ()


@dataclass(frozen=True)
class Recovery:
    """Partial work that a stopped run leaves behind, and how a caller gets at it."""

    accessor: str
    work: Any


@dataclass
class Launch:
    """One run of a framework's object. `start` may leave things in `notes` for `recover`."""

    target: Any
    task: str
    arguments: Mapping[str, Any]
    endpoint: str | None = None  # of an ASGI app
    notes: dict[str, Any] = field(default_factory=dict)


TASK_NAMES = ("task", "prompt", "question", "query", "goal", "message", "input", "user_input")


class Framework:
    name: ClassVar[str]
    packages: ClassVar[tuple[str, ...]]  # a model call made under one of these is this framework's
    runnable_classes: ClassVar[tuple[str, ...]] = ()  # "module:Class"
    tool_classes: ClassVar[tuple[str, ...]] = ()
    environment: ClassVar[Mapping[str, str]] = {}  # such as what turns telemetry off
    fixes: ClassVar[Mapping[str, str]] = {}  # its own option, by guard layer or by check

    def warm(self) -> None:
        """Do once, before forking, what every run would otherwise repeat."""

    def start(self, launch: Launch) -> Any:
        """Run the object. The result is a value, an awaitable, or a generator of either kind."""
        raise NotImplementedError

    def recover(self, launch: Launch, error: BaseException | None) -> Recovery | None:
        return None

    def describe_tool(self, tool: Any) -> FoundTool | None:
        """Called for each live instance of `tool_classes`. None leaves it to be found by name."""
        return None

    def control_tool(self, name: str) -> FoundTool | None:
        """A tool of the framework's own that has no object to find, such as its final answer."""
        return None


def loaded_classes(paths: tuple[str, ...]) -> tuple[type, ...]:
    """Those of the classes whose modules have been imported."""
    pairs = (path.split(":") for path in paths)
    found = (getattr(sys.modules.get(module), "__dict__", {}).get(name) for module, name in pairs)
    return tuple(kind for kind in found if isinstance(kind, type))


@cache
def all_frameworks() -> tuple[Framework, ...]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return tuple(kind() for kind in sorted(Framework.__subclasses__(), key=lambda kind: kind.name))


def loaded_frameworks() -> list[Framework]:
    return [f for f in all_frameworks() if any(package in sys.modules for package in f.packages)]


def framework_of(target: Any) -> Framework | None:
    runs = (f for f in all_frameworks() if isinstance(target, loaded_classes(f.runnable_classes)))
    return next(runs, None)
