"""Inside the target's process: letting model calls through, and writing down what happens."""

from __future__ import annotations

import json
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any, NoReturn
from urllib.parse import urlsplit

from loopsim.cassette.compression import decompress
from loopsim.cassette.forwarding import Answered, forward, tap_httpx
from loopsim.cassette.model import CassetteError, ToolResult, Unanswered
from loopsim.cassette.real_tools import RealTools
from loopsim.cassette.traffic import TrafficSource, describe_ending
from loopsim.cassette.values import plain_arguments, with_value
from loopsim.cassette.writer import CassetteWriter
from loopsim.contract import ToolKind, ToolStatus
from loopsim.engine.engine import Engine
from loopsim.engine.recorder import EXCERPT_CHARS, Recorder
from loopsim.engine.tools import Shape, ToolSource
from loopsim.messages import ToolCall, Usage, estimate_tokens
from loopsim.model.calls import ToolPlan
from loopsim.model.words import marked, new_marker
from loopsim.options import Options
from loopsim.prices import price, price_or_assumed
from loopsim.runners.python.transports.backend import route
from loopsim.trace import AbortReason, Ending, ToolRun
from loopsim.wire import Call, HttpRequest, HttpResponse, Provider, find_api
from loopsim.world import seal

_STAND_IN_STATUS = {"timeout": 504, "dropped": 502}  # what stock vcrpy serves in their place


@dataclass(eq=False)
class _Sent:
    http: HttpRequest
    call: Call | None
    started: float
    within: str | None
    dollars: float = 0.0  # for its input, until the reply says what it cost


class RecordedTools(ToolSource):
    """Fakes as usual, whose results are also written down."""

    def __init__(self, recorder: Recorder, options: Options) -> None:
        super().__init__(recorder, options)
        self.on_result: Callable[[ToolResult], None] = lambda result: None
        self._running: dict[int, ToolResult] = {}

    def begin(self, names: Collection[str], arguments: Mapping[str, Any]) -> tuple[ToolPlan, int]:
        with self._recorder.lock:
            plan, index = super().begin(names, arguments)
        given = json.dumps(plain_arguments(arguments), ensure_ascii=False)
        started = self._recorder.now()
        self._running[index] = ToolResult(plan.call.name, given, plan.text, False, started, 0.0)
        return plan, index

    def end(self, plan: ToolPlan, index: int, shape: Shape) -> Any:
        value, run = super().end(plan, index, shape), self._running.pop(index)
        result = with_value(run, value)
        if type(value) is not str and result.form != "python" and plan.text in repr(value):
            result = replace(run, form="fake")  # a framework's object, which is built again
        self.on_result(result)
        return value


class Recording(TrafficSource):
    def __init__(
        self,
        engine: Engine[Any],
        *,
        open_writer: Callable[..., CassetteWriter],
        max_dollars: float,
        **options: Any,
    ) -> None:
        super().__init__(engine, **options)
        assert isinstance(engine.tools, RecordedTools)
        self._tools, real_tools = engine.tools, engine.options.real_tool
        self._tools.on_result = self._note_fake_tool
        self._writer = open_writer(scrubber=self._scrubber)
        self._environ: dict[str, str] = {}
        self._max_dollars = max_dollars
        self._dollars = 0.0
        self._capped_at_dollars = False
        self._calls = self._others = self._stored = 0
        self._open: list[_Sent] = []
        self._held_back: list[Callable[[], None]] = []
        self._unreachable = ""
        self._unwatched = set(real_tools)
        price(Usage(), "")  # loads the prices now, and not on the agent's time
        self._recorder.restart_clock()
        self._real = RealTools(self._recorder.now, self._note_real_tool)
        if real_tools:
            self._real.install()
        route.blocks = True
        tap_httpx(self)
        deadline = threading.Timer(self._recorder.ceilings.seconds, self._recorder.abort, ["time"])
        deadline.daemon = True
        deadline.start()

    # Requests

    def wants(self, method: str, url: str) -> bool:
        """Everything that a replay will have to answer. What a real tool fetches is its own."""
        if seal.is_lifted.get():
            return False
        if Provider.handles(method, url):
            return True
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        # The seal would not see it go down a connection that a model call has left open.
        sys.audit("socket.connect", None, (parts.hostname, port))
        return self._real.current() is None

    handles = wants

    def exchange(self, http: HttpRequest) -> HttpResponse:
        return forward(http, self)

    @contextmanager
    def passing(self, http: HttpRequest) -> Iterator[Answered]:
        sent = self._admit(http)
        try:
            with seal.lifted():
                yield partial(self._answered, sent)
        except BaseException as error:
            # Anything but an error of the connection is the loop giving up on the reply.
            gave_up = not isinstance(error, Exception) or "Timeout" in type(error).__name__
            self._unreachable = f"{urlsplit(http.url).hostname} ({error or type(error).__name__})"
            self._unanswered(sent, "timeout" if gave_up else "dropped")
            raise

    def _admit(self, http: HttpRequest) -> _Sent:
        with self._lock:
            if self._concluded:
                self._recorder.end_now()
            sent = _Sent(http, None, self._recorder.now(), self._real.current())
            ceilings = self._recorder.ceilings
            if find_api(http.method, http.url):
                sent.call = self._provider.accept(http)
                self._calls += 1
                if self._calls > ceilings.model_calls:
                    self._cap("model-calls")
                self._recorder.admit_model_call()
                size = sent.call.chars or len(http.body)
                sent.dollars = _cost(Usage(estimate_tokens(size)), sent.call)
            else:
                self._others += 1
                if self._others > ceilings.tool_calls:
                    self._cap("tool-calls")
            if self._dollars + sum(each.dollars for each in self._open) >= self._max_dollars:
                self._capped_at_dollars = True
                self._cap("tokens")
            sent.started = self._recorder.now()
            self._open.append(sent)
            return sent

    def _cap(self, reason: AbortReason) -> NoReturn:
        self._recorder.abort(reason)
        self._recorder.end_now()

    def _answered(self, sent: _Sent, status: int, headers: Mapping[str, str], raw: bytes) -> None:
        with self._lock:
            if self._concluded:
                self._recorder.end_now()
            self._store(sent, status, headers, raw)
            if sent.call:
                body = decompress(raw, headers.get("content-encoding", ""))
                index, called = self._count(sent, status, headers, body)
                self._prepare_tools(called)
                self._recorder.deliver(index)

    def _unanswered(self, sent: _Sent, how: Unanswered) -> None:
        with self._lock:
            if sent in self._open:
                self._store(sent, _STAND_IN_STATUS[how], {}, b"", how)
                if sent.call:
                    self._count(sent, _STAND_IN_STATUS[how], {}, b"")
                    self._dollars += sent.dollars if how == "timeout" else 0.0

    def _count(
        self, sent: _Sent, status: int, headers: Mapping[str, str], body: bytes
    ) -> tuple[int, list[tuple[ToolCall, ToolStatus]]]:
        assert sent.call
        reader = sent.call.api.read_body(status, headers, body)
        index, step, called = self._note_call(
            sent.call, reader.reply(), reader.failure, sent.started
        )
        self._dollars += _cost(step.usage, sent.call)
        return index, called

    # The file

    def _store(
        self,
        sent: _Sent,
        status: int,
        headers: Mapping[str, str],
        body: bytes,
        how: Unanswered | None = None,
    ) -> None:
        self._open.remove(sent)
        self._held_back.append(
            partial(
                self._writer.add_exchange,
                *(sent.http, status, headers, body),
                started=sent.started,
                seconds=self._recorder.now() - sent.started,
                unanswered=how,
                within=sent.within,
            )
        )
        # A provider that was never reached is no reason to make a cassette.
        if self._stored or how != "dropped":
            with self._writing():
                self._learn_environment()
                while self._held_back:
                    self._held_back.pop(0)()
                    self._stored += 1

    def _store_result(self, result: ToolResult) -> None:
        with self._writing():
            self._learn_environment()
            self._writer.add_tool_result(result)

    def _learn_environment(self) -> None:
        """The agent may load keys at any time."""
        if self._environ != os.environ:
            self._environ = dict(os.environ)
            self._writer.learn_environment(self._environ)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with seal.lifted():
                yield
        except CassetteError as error:
            self._concluded = True
            self._recorder.give_up(str(error))

    # Tools

    def _prepare_tools(self, called: list[tuple[ToolCall, ToolStatus]]) -> None:
        for name in self._unwatched & self._specs.keys():
            self._unwatched.remove(name)
            self._real.watch(self._specs[name])
        plans = []
        for each, status in called:
            if status.kind is ToolKind.UNCALLABLE:
                self._recorder.give_up(
                    f"The model called the tool {each.name}, which cannot be faked, so the run "
                    f"was ended before the tool could run: {status.why}."
                )
            random = Random(f"{each.name}{each.arguments}")  # one call, one result
            marker = new_marker(random)
            plans.append(ToolPlan(each, status.kind, marked(random, marker), marker))
        self._tools.expect(plans, "opening", "")

    def _note_fake_tool(self, result: ToolResult) -> None:
        with self._lock:
            if not (self._concluded or self._real.current()):
                self._store_result(result)

    def _note_real_tool(self, result: ToolResult) -> None:
        with self._lock:
            if not self._concluded:
                self._store_result(result)
                step = ToolRun(result.started or 0, result.name, "opening", real=True)
                step.arguments = result.arguments[:EXCERPT_CHARS]
                step.result, step.failed = result.result[:EXCERPT_CHARS], result.is_error
                self._recorder.deliver(self._recorder.record(step))

    def conclude(self, ending: Ending | None) -> dict[str, Any]:
        if ending:  # the loop has left these behind
            for sent in list(self._open):
                self._store(sent, _STAND_IN_STATUS["timeout"], {}, b"", "timeout")
            for result in self._real.unfinished():
                self._store_result(result)
        with self._writing():
            self._learn_environment()
            how = describe_ending(ending) if ending else None
            self._writer.close(ending=how, interrupted=not ending)
        return {
            "exchanges": self._stored,
            "dollars": self._dollars,
            "capped_at_dollars": self._capped_at_dollars,
            "unreachable": self._unreachable,
        }


def _cost(usage: Usage, call: Call) -> float:
    return price_or_assumed(usage, call.request.model, call.http.url)
