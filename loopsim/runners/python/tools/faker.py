"""Makes each declared tool safe to call, or says why it is not."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping
from dataclasses import replace
from types import FunctionType
from typing import TYPE_CHECKING, Any

from loopsim.adapters.target import Location, Method
from loopsim.contract import Faking, ToolKind, ToolStatus
from loopsim.engine.tools import ToolSource
from loopsim.engine.user_code import find_application, is_user_file
from loopsim.errors import UsageError
from loopsim.messages import Request, ToolSpec
from loopsim.model.cues import HANDOFF_NAME, gives_answer
from loopsim.options import Options
from loopsim.runners.python.tools import mcp, stubs
from loopsim.runners.python.tools.bodies import (
    body_of,
    catches_all,
    has_guards,
    names_in,
    only_returns,
    referenced_by,
)
from loopsim.runners.python.tools.effects import Effects
from loopsim.runners.python.tools.fakes import FakeAnswer, FakeBody, FakeResult
from loopsim.runners.python.tools.finder import Finder, Match
from loopsim.runners.python.tools.inert import is_inert
from loopsim.runners.python.tools.processes import fake_subprocesses
from loopsim.runners.python.tools.results import ResultShape
from loopsim.runners.python.tools.watching import Watch, functions_named
from loopsim.runners.python.transports.backend import route
from loopsim.wire import HttpRequest, HttpResponse
from loopsim.world import sealed_by_kernel

if TYPE_CHECKING:
    from loopsim.engine.engine import Engine

_MAKES_AN_AWAITABLE = ("to_thread", "run_in_executor")
_RUNS_A_LOOP = ("run", "run_sync", "run_until_complete", "result", "create_task", "ensure_future")
_UNSEEN = Faking("effect", any_effect=True)  # for a tool that is being watched, or is yet to be
_KINDS = {"agent": ToolKind.DELEGATE, "nowhere": ToolKind.REAL}


def remedy_for(name: str) -> str:
    return (
        f"--fake-tool {name}=module:function (or module:Class.method) names its body; "
        f"--real-tool {name} runs it as it is"
    )


class _Backend:
    """The run's source of replies, and beside it whatever service a tool asks for."""

    def __init__(self, replies: Any, effects: Effects) -> None:
        self._replies, self._effects = replies, effects
        self._is_first = True

    def handles(self, method: str, url: str) -> bool:
        return self._replies.handles(method, url) or self._effects.are_faked

    def exchange(self, http: HttpRequest) -> HttpResponse:
        if self._effects.are_faked and not self._replies.handles(http.method, http.url):
            return self._effects.exchange(http)
        if self._is_first and http.method == "POST":
            self._is_first = False
            find_application(sys._getframe())
        response: HttpResponse = self._replies.exchange(http)
        return response

    def __getattr__(self, name: str) -> Any:
        return getattr(self._replies, name)


class ToolFaker:
    def __init__(self, options: Options, source: ToolSource) -> None:
        self._options = options
        self.runs = source
        self.provided: list[ToolSpec] = []  # the fakes that an adapter was handed
        self._named: dict[str, FunctionType] = {}
        self._effects = Effects(source)
        self._learnt: Mapping[str, Faking] = {}
        self._watch: Watch | None = None
        self._may_run = False
        mcp.gate.runs = self.runs

    def attach(self, engine: Engine[Any]) -> None:
        """Route HTTP to the run, and swap what `--fake-tool` names: it may be called at once."""
        job = engine.job
        route.backend = _Backend(engine.replies, self._effects)
        # A cassette's arguments were a real model's, and need not be harmless.
        is_replay = job.tools is not None or self._options.cassette is not None
        self._may_run = sealed_by_kernel() and not is_replay
        self._learnt = job.playbook.tools
        if self._may_run and job.watched_tool:
            self._watch = Watch(job.watched_tool, self.runs, engine.recorder.emit)
            self._effects.on_held = self._watch.note_effect
        if self._may_run and any(way.at == "effect" for way in self._learnt.values()):
            self._effects.expects_commands = True
            fake_subprocesses(self._effects)
        for name, place in self._options.fake_tool.items():
            location = Location.parse(place)
            found = None if location.is_script else location.load()[1]
            body = body_of(getattr(*found) if type(found) is Method else found, in_library=True)
            if body is None:
                raise UsageError(f"--fake-tool {name}={place}: that is not a Python function.")
            self._named[name] = body
            self._fake(name, body, Match(), [], Faking())

    def classify(self, request: Request) -> Mapping[str, ToolStatus]:
        statuses = {tool.name: ToolStatus(ToolKind.FAKE) for tool in request.tools}
        if not (own := [tool for tool in request.tools if tool not in self.provided]):
            return statuses
        finder = Finder()
        mcp.gate.note(finder.instances_of("mcp.types:Tool"))  # listed before this run began
        # Everything is looked up before anything is swapped, since a stub hides the code behind it.
        matches = {tool.name: self._match(tool, request, finder) for tool in own}
        statuses |= {name: self._status(name, match) for name, match in matches.items()}
        ways = {name: self._way(name, statuses[name]) for name in matches}
        kept = [b for n, way in ways.items() if way.at != "body" for b in matches[n].bodies]
        for name, match in matches.items():
            way, status = ways[name], statuses[name]
            if way.at == "body" and not way.function and not set(kept).isdisjoint(match.bodies):
                way = Faking("result")  # another tool needs the code that they share
            statuses[name] = self._prepare(name, match, status, way, finder.census.functions)
        if self._watch and self._watch.tool in matches:
            self._watch.start()
        return statuses

    def _match(self, tool: ToolSpec, request: Request, finder: Finder) -> Match:
        if tool.name in self._named:
            return Match(ToolKind.FAKE, [self._named[tool.name]], is_settled=True)
        match = finder.find(tool)
        is_work = match.kind in (None, ToolKind.FAKE)
        served = mcp.gate.claim(tool) if is_work else None
        if tool.name in self._options.real_tool or (served and mcp.gate.is_real(served)):
            return Match(ToolKind.REAL if is_work else match.kind, arguments=match.arguments)
        if served:
            # A library's wrapper is left to run, since its errors and timeouts are the loop's.
            marked = mcp.gate.carries_marker(served)
            own = [body for body in match.bodies if is_user_file(body.__code__.co_filename)]
            return replace(
                match,
                kind=ToolKind.FAKE,
                bodies=own,
                gates=[],
                carries_marker=marked,
                is_settled=True,
            )
        if HANDOFF_NAME.match(tool.name) and match.bodies and all(map(only_returns, match.bodies)):
            return Match(ToolKind.HANDOFF)
        if match.may_act and not self._may_run:
            why = "it hands control on, and its code may do more than that"
            return Match(why=why, may_act=True, is_settled=True)
        # With no code behind it, a tool that is forced, or named as an ending, carries the answer.
        is_answer = request.forced_tool or gives_answer(tool) or tool.name == self._options.finish
        if match == Match() and (is_answer or finder.is_class(tool.name)):
            return Match(ToolKind.OUTPUT)
        is_told = bool(match.kind) and tool.name in self._options.tool_result
        return replace(match, is_settled=is_told)

    def _status(self, name: str, match: Match) -> ToolStatus:
        """As it is if nothing is learnt by watching it."""
        may_run = self._may_run and match.kind in (None, ToolKind.FAKE) and not match.is_settled
        unseen = match.bodies if name not in self._learnt and not match.is_settled else []
        return ToolStatus(
            match.kind or ToolKind.UNCALLABLE,
            why="" if match.kind else f"{match.why}; {remedy_for(name)}",
            has_code=match != Match(),
            hides_agent=match.may_act and not self._may_run,
            carries_marker=match.carries_marker,
            arguments=match.arguments,
            runs_own_code=match.may_act and self._may_run,
            may_run=may_run,
            bodies=tuple(f"{b.__globals__['__name__']}:{b.__code__.co_qualname}" for b in unseen),
            is_inert=bool(unseen) and not match.gates and all(is_inert(b, ()) for b in unseen),
            has_guards=any(map(has_guards, unseen)),
        )

    def _way(self, name: str, status: ToolStatus) -> Faking:
        learnt = self._learnt.get(name)
        if not status.may_run:
            return learnt if learnt and learnt.at == "body" and not learnt.function else Faking()
        if self._watch and name == self._watch.tool:
            return learnt if learnt and learnt.at == "nowhere" else _UNSEEN
        return learnt or (Faking() if status.kind is ToolKind.FAKE else _UNSEEN)

    def _prepare(
        self, name: str, match: Match, status: ToolStatus, way: Faking, makers: list[FunctionType]
    ) -> ToolStatus:
        fakes = []
        if way.function:
            match = Match(ToolKind.FAKE, functions_named(way.function))
            makers = [*makers, *functions_named(way.function.partition(".<locals>")[0])]
        if way.at in ("body", "result"):
            fakes = [self._fake(name, body, match, makers, way) for body in match.bodies]
            for kind, method in match.gates:
                fake = FakeBody(self.runs, ResultShape(None, match.as_result))
                fake.names.add(name)
                stubs.divert(kind, method, name, fake)
        marked = status.carries_marker and all(fake.shape.carries_marker for fake in fakes)
        arguments = {**status.arguments, **self._learnt.get(name, way).arguments}
        status = replace(status, carries_marker=marked, arguments=arguments)
        if way.at == "body" and not way.function and not status.runs_own_code:
            return status
        fake_subprocesses(self._effects)
        self._effects.tools[name] = way
        if way.at == "effect" and status.kind is ToolKind.UNCALLABLE:
            self._effects.fake_missing_files(name)
        usual = status.kind if match.may_act else ToolKind.FAKE
        found = ToolKind.REAL if way is _UNSEEN else _KINDS.get(way.at, usual)
        is_inside = way.at != "body" or status.kind is not ToolKind.UNCALLABLE
        return replace(status, kind=found, why="", runs_own_code=is_inside)

    def _fake(
        self, name: str, body: FunctionType, match: Match, makers: list[FunctionType], way: Faking
    ) -> FakeBody:
        if not stubs.is_swapped(body):
            shape = ResultShape(_passes_on_to(body) or body, match.as_result, pliant=way.pliant)
            kind = FakeAnswer if match.kind is ToolKind.OUTPUT else FakeBody
            kind = FakeResult if way.at == "result" else kind
            new = kind(self.runs, shape, awaited=_returns_an_awaitable(body))
            new.catches_all, new.is_shared = catches_all(body), way.function is not None
            if isinstance(new, FakeResult):
                new.effects = self._effects
            stubs.swap(body, new, makers)
        fake: FakeBody = stubs.fake_of(body)
        fake.names.add(name)
        return fake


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
