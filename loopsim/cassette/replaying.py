"""Inside the target's process: answering each request and each tool from a cassette."""

from __future__ import annotations

import ast
import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

from loopsim.cassette.delta import StoredBody
from loopsim.cassette.matcher import Divergence, Matcher
from loopsim.cassette.model import Cassette, CassetteError, Exchange, ToolResult, Turn
from loopsim.cassette.traffic import TrafficSource, describe_ending
from loopsim.cassette.turns import turns_of
from loopsim.cassette.values import error_of, plain_arguments, value_of
from loopsim.contract import ToolKind
from loopsim.engine.engine import Engine
from loopsim.engine.recorder import Recorder
from loopsim.engine.tools import Shape, ToolSource
from loopsim.messages import Message, Reply, ToolCall
from loopsim.model.calls import ToolPlan
from loopsim.model.script import TIMEOUT_SHARE
from loopsim.model.words import MARKER
from loopsim.options import Options
from loopsim.trace import Ending, Noted
from loopsim.wire import Call, HttpRequest, HttpResponse, Provider, find_api
from loopsim.wire.registry import path_of
from loopsim.world.environment import drawn_by_user

_LABEL = re.compile(r"\A[\w ]{1,20}:\s+")  # as in "Observation: "
_RESULTS_SEARCHED = 256


def playable(cassette: Cassette) -> Cassette:
    """The exchanges as they were sent, without those of real tools, which do not run again."""
    own = [exchange for exchange in cassette.exchanges if not exchange.within]
    if cassette.imported:
        return cassette
    return replace(cassette, exchanges=sorted(own, key=lambda exchange: exchange.started or 0))


class ReplayedTools(ToolSource):
    """Each fake gives what the recorded run's tool gave."""

    def __init__(self, recorder: Recorder, options: Options, *, cassette: Cassette) -> None:
        super().__init__(recorder, options)
        self.results: dict[str, list[ToolResult]] = defaultdict(list)
        for result in sorted(cassette.tool_results, key=lambda result: result.started or 0):
            self.results[result.name].append(result)
        self.recorded = set(self.results)
        self._running: dict[int, ToolResult] = {}

    def begin(self, names: Collection[str], arguments: Mapping[str, Any]) -> tuple[ToolPlan, int]:
        result = self._take_result(names, plain_arguments(arguments))
        plan = ToolPlan(ToolCall("", result.name, result.arguments), ToolKind.FAKE, result.result)
        plan.fails = result.is_error
        plan.seconds = math.inf if result.form == "unfinished" else result.seconds or 0.0
        self.expect([plan], "opening", "")
        _, index = super().begin([result.name], {})
        self._running[index] = result
        return plan, index

    def end(self, plan: ToolPlan, index: int, shape: Shape) -> Any:
        self._recorder.deliver(index)
        result = self._running.pop(index)
        if result.is_error:
            raise error_of(result)
        if result.form == "fake":
            marker = MARKER.search(result.result)
            return shape.make(result.result, marker and marker[0])
        if result.name not in self.recorded:
            return shape.exactly(_unquoted(result.result, shape))
        try:
            return value_of(result, shape.exactly)
        except CassetteError as error:
            self._recorder.give_up(str(error))

    def _take_result(self, names: Collection[str], arguments: dict[str, Any]) -> ToolResult:
        waiting = [r for name in sorted(names) for r in self.results[name][:_RESULTS_SEARCHED]]
        if not waiting:
            message = f"the run called the tool {min(names)} more often than the recorded run did"
            _diverge(self._recorder, Divergence("longer", message))
        result = next((r for r in waiting if _is_for(r, arguments)), waiting[0])
        self.results[result.name].remove(result)
        return result


class Replaying(TrafficSource):
    def __init__(self, engine: Engine[Any], *, cassette: Cassette, is_script: bool, **options: Any):
        super().__init__(engine, **options)
        self._cassette = playable(cassette)
        self._matcher = Matcher(self._cassette, self._scrubber, drawn_by_user)
        self._routes = {(e.method, path_of(e.url)) for e in self._cassette.exchanges}
        assert isinstance(engine.tools, ReplayedTools)
        self._tools = engine.tools
        self._calls: dict[StoredBody | None, Call] = {}
        # A script's imports took real time too, before any deadline of its own began.
        self._head_start: float | None = None if is_script else 0.0

    def handles(self, method: str, url: str) -> bool:
        return (method.upper(), path_of(url)) in self._routes or Provider.handles(method, url)

    def exchange(self, http: HttpRequest) -> HttpResponse:
        with self._lock:
            found = self._matcher.match(http)
            if isinstance(found, Divergence):
                _diverge(self._recorder, found)
            index = None
            if api := find_api(http.method, http.url):
                reader = api.read_body(found.status, found.headers, found.body)
                asked, now = (
                    self._decoded(http, found, reply := reader.reply()),
                    self._recorder.now(),
                )
                index, _, called = self._note_call(asked, reply, reader.failure, now)
                for position, (call, status) in reversed(list(enumerate(called))):
                    if status.kind is ToolKind.UNCALLABLE:
                        self._recorder.give_up(
                            f"A replay runs no real tool, and the tool {call.name} cannot be "
                            f"faked: {status.why}."
                        )
                    if call.name not in self._tools.recorded:
                        result = self._result_on_the_wire(call, position)
                        self._tools.results[call.name].insert(0, result)
            return self._response(found, http.timeout, index)

    def _decoded(self, http: HttpRequest, found: Exchange, reply: Reply) -> Call:
        """A request is read only to learn its tools, so one more turn with the same need not be."""
        call = self._calls.pop(found.request_body.grown_from, None)
        known = {tool.name for tool in call.request.tools} if call else set()
        names = {each.name for each in reply.tool_calls}
        if not (call and reply.usage and names and names <= known):
            call = self._provider.accept(http)
        self._calls[found.request_body] = call
        return call

    def _response(self, found: Exchange, timeout: float | None, index: int | None) -> HttpResponse:
        if found.unanswered == "timeout":
            return HttpResponse(0, delay=math.inf, dropped=True)
        # A stream may have lasted longer than the client waits between two of its pieces.
        seconds, longest = self._seconds_for(found), (timeout or math.inf) * TIMEOUT_SHARE
        delay = min(seconds, longest)
        if found.unanswered:
            return HttpResponse(0, delay=delay, dropped=True)

        def body(left: float) -> Iterator[tuple[float, bytes]]:
            while left > 0:
                yield min(left, longest), b""
                left -= longest
            if index is not None:
                self._recorder.deliver(index)
            yield 0.0, found.body

        return HttpResponse(found.status, found.headers, body(seconds - delay), delay)

    def _seconds_for(self, recorded: Exchange) -> float:
        """Also the time that the loop's own code took, so that a deadline falls where it did."""
        if recorded.started is None or recorded.seconds is None:
            return 0.0
        lag = recorded.started - self._recorder.now()
        if self._head_start is None:
            self._head_start = lag
        return recorded.seconds + max(0.0, lag - self._head_start)

    # Tools

    def _result_on_the_wire(self, call: ToolCall, position: int) -> ToolResult:
        """For a cassette that holds no tool results: what the loop told the model next."""
        turn = self._turns[self._matcher.last_matched]
        ids = [each.id for each in turn.reply.tool_calls]
        position = ids.index(call.id) if call.id and ids.count(call.id) == 1 else position
        answer = turn.answers[min(position, len(turn.answers) - 1)] or Message("tool")
        is_labelled = answer.is_error or answer.role == "user"
        text = _LABEL.sub("", answer.text) if is_labelled else answer.text
        # An export does not say what was raised, and a loop may survive only some exceptions.
        raises = answer.is_error and not self._cassette.imported
        return ToolResult(call.name, call.arguments, text, raises)

    @cached_property
    def _turns(self) -> dict[int, Turn]:
        """By the index of their exchanges."""
        calls = (n for n, e in enumerate(self._cassette.exchanges) if find_api(e.method, e.url))
        return dict(zip(calls, turns_of(self._cassette), strict=True))

    def conclude(self, ending: Ending | None) -> dict[str, Any]:
        found, recorded = self._matcher.finish() if ending else None, self._cassette.ending
        if ending and not found and recorded not in (None, live := describe_ending(ending)):
            message = f"every request matched, but the run {live}; the recorded run {recorded}"
            found = Divergence("changed", message)
        return {"divergence": found} if found else {}


def _diverge(recorder: Recorder, divergence: Divergence) -> NoReturn:
    recorder.emit(Noted({"divergence": divergence}))
    recorder.end_now()


def _is_for(result: ToolResult, arguments: dict[str, Any]) -> bool:
    with suppress(ValueError, AttributeError):
        return bool(json.loads(result.arguments).items() <= arguments.items())
    return False


def _unquoted(text: str, shape: Shape) -> Any:
    """The value that a loop turned into this text, if its tool does not return text."""
    if not isinstance(shape.make("text", None), str):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError):
                return parse(text)
    return text
