"""What recording and replaying share inside the target's process."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from loopsim.cassette.scrub import Scrubber
from loopsim.cassette.text_tools import TextTools, spec_of
from loopsim.contract import ToolKind, ToolStatus
from loopsim.engine.engine import Engine
from loopsim.engine.job import Job
from loopsim.engine.recorder import EXCERPT_CHARS, Recorder
from loopsim.messages import Reply, Request, ToolCall, ToolSpec, Usage, estimate_tokens
from loopsim.model.calls import ToolPlan
from loopsim.model.roles import Cast
from loopsim.runners.python.tools.faker import ToolFaker
from loopsim.runners.python.tools.results import ResultShape
from loopsim.trace import Abort, Ending, Event, ModelCall, Role, Unusable
from loopsim.wire import Call, StreamReader

NO_HTTP = (
    "This target is an adapter that calls loopsim's own model, so there is no HTTP to record or "
    "replay. Point loopsim at the function that runs your agent through a provider's SDK."
)
Begin = Callable[[Collection[str], Mapping[str, Any]], tuple[ToolPlan, int]]
End = Callable[[ToolPlan, int, ResultShape], Any]


def describe_ending(ending: Ending) -> str:
    if ending.exception:
        return f"raised {ending.exception}"
    return f"exited with status {ending.exit_code}" if ending.exit_code else "returned"


class TrafficSource(Engine):
    """A run that ends with its caller's return, and leaves notes for the parent in a file."""

    def __init__(
        self,
        job: Job,
        seed: int,
        recorder: Recorder,
        tools: ToolFaker,
        *,
        notes: Path,
        named_tools: Collection[str],
        env_folders: list[Path],
    ) -> None:
        super().__init__(job, seed, recorder, tools)
        self._faker = tools
        self._notes = notes
        self._scrubber = Scrubber(env_folders=env_folders)
        self._cast = Cast(tools.classify, frozenset())
        self._text_tools = TextTools(named_tools)
        self._undeclared: dict[str, ToolStatus] = {}
        self._specs: dict[str, ToolSpec] = {}
        self._roles: set[str] = set()
        self._concluded = False
        self._emit, recorder.emit = recorder.emit, self._watch
        runs: Any = tools.runs  # every fake goes through these two
        self._begin_fake: Begin = runs.begin
        self._end_fake: End = runs.end
        runs.begin, runs.end = self.begin_tool, self.end_tool

    def begin_tool(
        self, names: Collection[str], arguments: Mapping[str, Any]
    ) -> tuple[ToolPlan, int]:
        raise NotImplementedError

    def end_tool(self, plan: ToolPlan, index: int, shape: ResultShape) -> Any:
        raise NotImplementedError

    def conclude(self, ending: Ending | None) -> dict[str, Any]:
        """The notes for the parent. With no `ending`, the run is being cut short."""
        raise NotImplementedError

    def answer(self, *_: Any, **__: Any) -> NoReturn:
        self._give_up(NO_HTTP)

    def _give_up(self, message: str) -> NoReturn:
        self._recorder.emit(Unusable(message))
        self._halt()

    def _halt(self) -> NoReturn:
        self._recorder.abort("died")
        raise AssertionError("the process has ended")

    def _watch(self, event: Event) -> None:
        self._emit(event)
        if isinstance(event, Ending | Abort):
            with self._lock:
                if self._concluded:
                    return
                self._concluded = True
                notes = self.conclude(event if isinstance(event, Ending) else None)
                self._notes.write_text(json.dumps(notes), encoding="utf-8")
                if isinstance(event, Ending):
                    self._halt()

    def _note_call(
        self, call: Call, reader: StreamReader, status: int, at: float
    ) -> tuple[int, ModelCall, list[tuple[ToolCall, ToolStatus]]]:
        """Trace a model call, and fake what its reply calls. Returns those calls too."""
        request = call.request
        speaker = self._cast.speaker_of(request)
        if speaker.key not in self._roles:
            self._roles.add(speaker.key)
            self._specs |= {tool.name: tool for tool in speaker.request.tools}
            shown = replace(speaker.request, messages=())
            self._recorder.emit(Role(speaker.key, shown, dict(speaker.statuses)))
        reply = reader.reply()
        step = ModelCall(at, call.api.title, speaker.key, "opening", reply.usage or Usage())
        step.streamed, step.timeout = request.stream, call.http.timeout
        step.text, step.failure = reply.text[:EXCERPT_CHARS], reader.failure
        step.stop = None if reader.failure else reply.stop
        if not step.usage.total and status < 300:
            sizes = call.chars or len(call.http.body), reply.as_message().chars
            step.usage = Usage(*map(estimate_tokens, sizes))
        called = self._tools_called(request, reply, speaker.statuses)
        step.tools = tuple(each.name for each, _ in called)
        return self._recorder.record(step), step, called

    def _tools_called(
        self, request: Request, reply: Reply, declared: Mapping[str, ToolStatus]
    ) -> list[tuple[ToolCall, ToolStatus]]:
        calls = list(reply.tool_calls)
        if not request.tools:
            said = json.dumps({"reply": reply.text})
            calls += [ToolCall("", n, said) for n in self._text_tools.called(request, reply.text)]
        found = []
        for call in calls:
            if status := declared.get(call.name) or self._status_of_undeclared(call.name):
                found.append((call, status))
        return found

    def _status_of_undeclared(self, name: str) -> ToolStatus | None:
        """A loop may dispatch on any name that the model comes up with."""
        if name not in self._undeclared:
            spec = self._specs.setdefault(name, spec_of(name))
            self._undeclared |= self._faker.classify(Request((), tools=(spec,)))
        status = self._undeclared[name]
        is_unknown = status.kind is ToolKind.UNCALLABLE and status.why.startswith("no function")
        return None if is_unknown else status
