"""What recording and replaying share inside the target's process."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from loopsim.cassette.scrub import Scrubber
from loopsim.contract import ToolStatus
from loopsim.engine.engine import Engine
from loopsim.engine.recorder import EXCERPT_CHARS
from loopsim.messages import Failure, Reply, Request, ToolCall, ToolSpec, Usage, estimate_tokens
from loopsim.model.roles import Cast
from loopsim.suite.learning.text_tools import TextTools, spec_of
from loopsim.trace import Ending, ModelCall, Noted, Role
from loopsim.wire import Call

NO_HTTP = (
    "This target is an adapter that calls loopsim's own model, so there is no HTTP to record or "
    "replay. Point loopsim at the function that runs your agent through a provider's SDK."
)


def describe_ending(ending: Ending) -> str:
    if ending.exception:
        return f"raised {ending.exception}"
    return f"exited with status {ending.exit_code}" if ending.exit_code else "returned"


class TrafficSource:
    """Replies that are given as HTTP. The run ends when its caller gets control back."""

    def __init__(
        self, engine: Engine[Any], *, named_tools: Collection[str], env_folders: list[Path]
    ) -> None:
        self._recorder, self._provider = engine.recorder, engine.provider
        self._lock = engine.recorder.lock
        self._classify = engine.host.classify
        self._scrubber = Scrubber(env_folders=env_folders)
        self._cast = Cast(self._classify, engine.job.playbook)
        self._text_tools = TextTools(named_tools)
        self._undeclared: dict[str, ToolStatus] = {}
        self._specs: dict[str, ToolSpec] = {}
        self._roles: set[str] = set()
        self._concluded = False
        self._recorder.on_end = self._on_end

    def conclude(self, ending: Ending | None) -> dict[str, Any]:
        """What the parent is to be told. With no `ending`, the run is being cut short."""
        raise NotImplementedError

    def answer_directly(self, request: Request, rejection: Failure | None) -> NoReturn:
        self._recorder.give_up(NO_HTTP)

    def _on_end(self, ending: Ending | None) -> None:
        with self._lock:
            if not self._concluded:
                self._concluded = True
                self._recorder.emit(Noted(self.conclude(ending)))
                if ending:
                    self._recorder.end_now()

    def _note_call(
        self, call: Call, reply: Reply, failure: Failure | None, at: float
    ) -> tuple[int, ModelCall, list[tuple[ToolCall, ToolStatus]]]:
        """Trace a model call, and fake what its reply calls. Returns those calls too."""
        request = call.request
        speaker = self._cast.speaker_of(request)
        if speaker.key not in self._roles:
            self._roles.add(speaker.key)
            self._specs |= {tool.name: tool for tool in speaker.request.tools}
            shown = replace(speaker.request, messages=())
            self._recorder.emit(Role(speaker.key, shown, dict(speaker.statuses)))
        step = ModelCall(at, call.api.title, speaker.key, "opening", reply.usage or Usage())
        step.streamed, step.timeout = request.stream, call.http.timeout
        step.text, step.failure = reply.text[:EXCERPT_CHARS], failure
        step.stop = None if failure else reply.stop
        if not step.usage.total and not failure:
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
            self._undeclared |= self._classify(Request((), tools=(spec,)))
        status = self._undeclared[name]
        return status if status.has_code else None
