"""What is seen between one reply and the next request. Plain data."""

from __future__ import annotations

import linecache
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from loopsim.model.words import MARKER, VOCABULARY
from loopsim.trace import Frame, Trace

GENERATED = re.compile(rf"(?<![a-z])(?:{'|'.join(VOCABULARY)})(?![a-z])|{MARKER.pattern}")
LEFT = 0  # where an arc leads when its function returns


class Place(NamedTuple):
    file: str
    line: int


class Arc(NamedTuple):
    """One line ran straight after another."""

    file: str
    start: int
    end: int


class Lead(NamedTuple):
    """A test that the reply failed, and the change to it that should pass."""

    place: Place
    wanted: str  # the constant, key or pattern
    old: str
    new: str
    addition: str = ""  # would pass it too, on a line of its own
    is_choice: bool = False  # `old` had to be one of some names
    in_result: bool = False  # the test was of the tool's result

    @property
    def key(self) -> tuple[Place, str]:
        return self.place, self.wanted


@dataclass
class Sight:
    role: str
    text: str  # the reply's text, or the arguments of its call
    tool: str | None = None
    result: str = ""  # what that tool's fake returned
    stack: tuple[Frame, ...] = ()  # the watched frames that made the request, outermost first
    arcs: set[Arc] = field(default_factory=set)
    loop_lines: set[Place] = field(default_factory=set)  # those that ran in `stack`'s functions
    tests: set[Place] = field(default_factory=set)  # branches that depend on the reply
    leads: dict[tuple[Place, str], Lead] = field(default_factory=dict)
    saw_whole: bool = False  # watched code had the reply before any library took it apart
    acts: bool = False  # what the reply said was run, sent, or made into a result for the model

    @property
    def reads_reply(self) -> bool:
        return bool(self.leads or self.tests)


def sights_of(trace: Trace) -> list[Sight]:
    return [fact for fact in trace.noted.values() if isinstance(fact, Sight)]


def is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def source_of(place: Place | Frame) -> str:
    return linecache.getline(place.file, place.line).strip()
