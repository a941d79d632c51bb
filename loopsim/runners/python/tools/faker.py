"""Makes each declared tool safe to call, or says why it is not."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import replace
from types import FunctionType
from typing import Any

from loopsim.adapters.target import Location, Method
from loopsim.contract import ToolKind, ToolStatus
from loopsim.engine.tools import ToolSource
from loopsim.errors import UsageError
from loopsim.messages import Request, ToolSpec
from loopsim.model.cues import HANDOFF_NAME, gives_answer
from loopsim.options import Options
from loopsim.runners.python.tools import mcp, stubs
from loopsim.runners.python.tools.bodies import (
    body_of,
    names_in,
    only_returns,
    reaches_a_model,
    referenced_by,
)
from loopsim.runners.python.tools.fakes import FakeAnswer, FakeBody
from loopsim.runners.python.tools.finder import Finder, Match
from loopsim.runners.python.tools.results import ResultShape

_MAKES_AN_AWAITABLE = ("to_thread", "run_in_executor")
_RUNS_A_LOOP = ("run", "run_sync", "run_until_complete", "result", "create_task", "ensure_future")


def remedy_for(name: str) -> str:
    return (
        f"--fake-tool {name}=module:function (or module:Class.method) names its body; "
        f"--real-tool {name} runs it as it is"
    )


class ToolFaker:
    def __init__(self, options: Options, source: ToolSource) -> None:
        self._options = options
        self.runs = source
        self.provided: list[ToolSpec] = []  # the fakes that an adapter was handed
        self._named: dict[str, FunctionType] = {}
        mcp.gate.runs = self.runs

    def fake_named_tools(self) -> None:
        """Swap what `--fake-tool` names at once: the loop may call it with no model at all."""
        for name, place in self._options.fake_tool.items():
            location = Location.parse(place)
            found = None if location.is_script else location.load()[1]
            body = body_of(getattr(*found) if type(found) is Method else found, in_library=True)
            if body is None:
                raise UsageError(f"--fake-tool {name}={place}: that is not a Python function.")
            self._named[name] = body
            self._fake(name, body, Match(), [])

    def classify(self, request: Request) -> Mapping[str, ToolStatus]:
        own = [tool for tool in request.tools if tool not in self.provided]
        finder = Finder() if own else None
        if finder:
            mcp.gate.note(finder.instances_of("mcp.types:Tool"))  # listed before this run began
        # Everything is looked up before anything is swapped, since a stub hides the code behind it.
        matches = {tool.name: self._match(tool, request, finder) for tool in own if finder}
        hidden = {n: any(map(_hides_agent, match.bodies)) for n, match in matches.items()}
        statuses = {tool.name: ToolStatus(ToolKind.FAKE) for tool in request.tools}
        for name, match in matches.items():
            makers = finder.census.functions if finder else []
            fakes = [self._fake(name, body, match, makers) for body in match.bodies]
            self._divert(name, match)
            for fake in fakes:
                fake.hides_agent |= hidden[name]
            statuses[name] = ToolStatus(
                match.kind or ToolKind.UNCALLABLE,
                why="" if match.kind else f"{match.why}; {remedy_for(name)}",
                has_code=match != Match(),
                hides_agent=hidden[name] or match.may_act,
                carries_marker=match.carries_marker and all(f.shape.carries_marker for f in fakes),
                arguments=match.arguments,
            )
        return statuses

    def _match(self, tool: ToolSpec, request: Request, finder: Finder) -> Match:
        if tool.name in self._named:
            return Match(ToolKind.FAKE, [self._named[tool.name]])
        match = finder.find(tool)
        is_work = match.kind in (None, ToolKind.FAKE)
        served = mcp.gate.claim(tool) if is_work else None
        if tool.name in self._options.real_tool or (served and mcp.gate.is_real(served)):
            return Match(ToolKind.REAL if is_work else match.kind, arguments=match.arguments)
        if served:
            # A library's wrapper is left to run, since its errors and timeouts are the loop's.
            carries_marker = mcp.gate.carries_marker(served)
            return replace(match, kind=ToolKind.FAKE, gates=[], carries_marker=carries_marker)
        if HANDOFF_NAME.match(tool.name) and match.bodies and all(map(only_returns, match.bodies)):
            return Match(ToolKind.HANDOFF)
        if match.may_act:
            return Match(
                why="it hands control on, and its code may do more than that", may_act=True
            )
        # With no code behind it, a tool that is forced, or named as an ending, carries the answer.
        is_answer = request.forced_tool or gives_answer(tool) or tool.name == self._options.finish
        if match == Match() and (is_answer or finder.is_class(tool.name)):
            return Match(ToolKind.OUTPUT)
        return match

    def _divert(self, name: str, match: Match) -> None:
        for kind, method in match.gates:
            fake = FakeBody(self.runs, ResultShape(None, match.as_result))
            fake.names.add(name)
            stubs.divert(kind, method, name, fake)

    def _fake(
        self, name: str, body: FunctionType, match: Match, makers: list[FunctionType]
    ) -> FakeBody:
        if not stubs.is_swapped(body):
            inner = _passes_on_to(body)
            awaited = _returns_an_awaitable(body)
            kind = FakeAnswer if match.kind is ToolKind.OUTPUT else FakeBody
            new = kind(self.runs, ResultShape(inner or body, match.as_result), awaited=awaited)
            stubs.swap(body, new, makers)
        fake: FakeBody = stubs.fake_of(body)
        fake.names.add(name)
        return fake


def _hides_agent(body: FunctionType) -> Any:
    return stubs.fake_of(body).hides_agent if stubs.is_swapped(body) else reaches_a_model(body)


def _returns_an_awaitable(body: FunctionType) -> bool:
    """Whether a plain function hands its caller something to await, such as a thread's result."""
    names = names_in(body)
    if inspect.iscoroutinefunction(body) or not names.isdisjoint(_RUNS_A_LOOP):
        return False
    used = (body_of(value) for value in referenced_by(body))
    return not names.isdisjoint(_MAKES_AN_AWAITABLE) or any(map(inspect.iscoroutinefunction, used))


def _passes_on_to(body: FunctionType) -> FunctionType | None:
    """The one function whose result a lambda hands back, which shows the result's shape."""
    if body.__name__ != "<lambda>":
        return None
    inner = [found for value in referenced_by(body) if (found := body_of(value))]
    return inner[0] if len(inner) == 1 and "dumps" not in body.__code__.co_names else None
