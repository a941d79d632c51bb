"""A scenario as a standing fake provider. Each run plays it from the start, apart from the rest."""

from __future__ import annotations

import asyncio
import re
import time
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from zlib import crc32

from loopsim.cassette.delta import shared_ends
from loopsim.contract import ToolKind, ToolStatus
from loopsim.engine.job import Job
from loopsim.engine.recorder import Recorder
from loopsim.errors import UsageError
from loopsim.loopback import mcp
from loopsim.loopback.http import Visit
from loopsim.loopback.real_time import RealTimeEngine
from loopsim.loopback.tools import ServedTools
from loopsim.messages import Request
from loopsim.options import Options
from loopsim.scenario.schema import Scenario
from loopsim.serve.run_ids import keep_recent, take_run_id
from loopsim.trace import Ceilings
from loopsim.wire import HttpRequest, Provider

_NO_CEILINGS = Ceilings(10**15, 10**15, 10**18)
# What a run's replies hold that no other run's do: ids, and a marker with the words after it.
_ID = re.compile(rb"_[0-9a-f]{24}")
_FINDING = re.compile(rb"73\d{6} [a-z]+ [a-z]+")
_SIGNS_KEPT = 64
_LONGEST_SIGN = 40
_HAS_HISTORY = re.compile(rb'"role": ?"(?:assistant|model)"|"call_id"')


class _Conversation:
    def __init__(self, engine: RealTimeEngine) -> None:
        self.engine = engine
        self.signs: deque[bytes] = deque()
        self.last_body = b""


@dataclass(frozen=True, slots=True)
class _Unanswered:
    """A run's last request, which has had no good reply and so may be sent again."""

    connection: asyncio.Transport
    cut_off: bool  # by a hang or a drop, so that a retry needs a new connection


class _NeededTools(ServedTools):
    """Answering in words, where the scenario calls for a tool, would hide the mistake."""

    def classify(self, request: Request) -> Mapping[str, ToolStatus]:
        statuses = super().classify(request)
        if statuses and all(status.kind is ToolKind.UNCALLABLE for status in statuses.values()):
            raise UsageError(
                "this scenario calls tools, and none of yours may be called, since it would "
                f"really run. Start the server with --real-tool {next(iter(statuses))} (or "
                f"--real-tool '*' for all), or take fake tools from its MCP server at {mcp.PATH}."
            )
        return statuses


class ScenarioServer:
    def __init__(self, scenario: Scenario, options: Options) -> None:
        self._job = Job(scenario)
        self._options = options
        works = any(step.do == "work" for step in (*scenario.opening, *scenario.cycle))
        self._tools = _NeededTools if works else ServedTools
        self._mcp = mcp.McpEndpoint()
        self._named: OrderedDict[str, _Conversation] = OrderedDict()
        self._nameless: OrderedDict[_Conversation, None] = OrderedDict()
        self._by_connection: OrderedDict[asyncio.Transport, _Conversation] = OrderedDict()
        self._unanswered: dict[_Conversation, _Unanswered] = {}
        self._by_sign: dict[bytes, _Conversation] = {}
        self._started = 0

    async def handle(self, visit: Visit) -> None:
        name = take_run_id(visit)
        request = visit.request
        try:
            if visit.path.rstrip("/") == mcp.PATH:
                await self._mcp.handle(visit, partial(self._call_tool, name))
            elif not Provider.handles(request.method, request.url):
                await visit.refuse_path()
            elif name:
                await visit.answer(self._named_run(name).engine.exchange(request))
            else:
                await self._answer_nameless(visit, request)
        except UsageError as error:
            await visit.refuse(400, str(error))

    async def _call_tool(self, name: str | None, tool: str, arguments: Mapping[str, Any]) -> str:
        asking = (run for run in reversed(self._nameless) if run.engine.tools.awaits(arguments))
        run = self._named_run(name) if name else next(asking, None) or self._named_run("")
        return await run.engine.host.call(tool, arguments)

    def _named_run(self, name: str) -> _Conversation:
        run = self._named.get(name) or self._new_run(crc32(name.encode()))
        keep_recent(self._named, name, run)
        return run

    def _new_run(self, number: int) -> _Conversation:
        recorder = Recorder(lambda event: None, _NO_CEILINGS, time.monotonic, lambda: None)
        options = replace(self._options, seed=self._options.seed + (number << 32))
        return _Conversation(RealTimeEngine(self._job, options, recorder, self._tools))

    async def _answer_nameless(self, visit: Visit, request: HttpRequest) -> None:
        run = self._recognise(visit)
        if run is None:
            run, self._started = self._new_run(self._started), self._started + 1
        run.last_body = visit.body
        keep_recent(self._by_connection, visit.connection, run)
        if forgotten := keep_recent(self._nameless, run, None):
            self._forget_signs(forgotten[0], keep=0)
            self._unanswered.pop(forgotten[0], None)
        response = run.engine.exchange(request)
        self._unanswered[run] = _Unanswered(visit.connection, response.status < 400)
        noted = replace(response, body=self._noting(run, response.body))
        if await visit.answer(noted) and response.status == 200:
            self._unanswered.pop(run, None)

    def _recognise(self, visit: Visit) -> _Conversation | None:
        """The run that a request without a run id belongs to. None for a new conversation."""
        body, previous = visit.body, self._by_connection.get(visit.connection)
        goes_on = previous is not None and _HAS_HISTORY.search(body) is not None
        news = body
        if previous and goes_on:  # most of a long history has been searched before
            start, end = shared_ends(previous.last_body, body)
            news = body[max(0, start - _LONGEST_SIGN) : len(body) - end + _LONGEST_SIGN]
        for sign in reversed(_signs_in(f"{visit.path} ".encode() + news)):
            if sign in self._by_sign:
                return self._by_sign[sign]
        if previous and (goes_on or (previous in self._unanswered and previous.last_body == body)):
            return previous
        # Clients may send the very same first request, so it takes more to make it a retry.
        attempt = visit.headers.get("x-stainless-retry-count")
        for run, last in self._unanswered.items():
            came_back = last.connection.is_closing() and (last.cut_off or attempt is None)
            if (came_back or attempt not in (None, "0")) and run.last_body == body:
                return run
        return None

    def _noting(
        self, run: _Conversation, body: Iterable[tuple[float, bytes]]
    ) -> Iterator[tuple[float, bytes]]:
        for pause, piece in body:
            for sign in _signs_in(piece):
                if sign not in self._by_sign:
                    self._by_sign[sign] = run
                    run.signs.append(sign)
            self._forget_signs(run, keep=_SIGNS_KEPT)
            yield pause, piece

    def _forget_signs(self, run: _Conversation, keep: int) -> None:
        while len(run.signs) > keep:
            del self._by_sign[run.signs.popleft()]


def _signs_in(data: bytes) -> list[bytes]:
    return [*_FINDING.findall(data), *_ID.findall(data)]
