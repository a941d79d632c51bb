"""A recorded run as each agent's part in it: what it said, and what its tools answered."""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, field, replace

from loopsim.cassette.model import Cassette, ToolResult
from loopsim.cassette.replaying import playable
from loopsim.messages import Failure, Reply, Request
from loopsim.model.prompts import role_key, skeleton
from loopsim.wire import Provider, find_api

_KEPT_AT_EACH_END = 50


@dataclass
class Line:
    answer: Reply | Failure
    results: list[ToolResult] = field(default_factory=list)


@dataclass
class Part:
    request: Request  # its first
    lines: list[Line] = field(default_factory=list)
    closes: bool = False  # it has the run's last line

    def likeness(self, request: Request) -> float:
        """From 0 to 1. A prompt may have been edited since, or have had a secret scrubbed."""
        if role_key(request) == role_key(self.request):
            return 1.0
        ours, theirs = _voice(self.request), _voice(request)
        if bool(request.tools) != bool(self.request.tools):
            return 0.0
        return 0.99 * len(ours & theirs) / max(len(ours | theirs), 1)


def _voice(request: Request) -> set[str]:
    prompt = request.system or "".join(message.text for message in request.messages[:1])
    return {*skeleton(prompt), *(tool.name for tool in request.tools)}


def parts_of(cassette: Cassette) -> list[Part]:
    provider = Provider()
    parts: dict[str, Part] = {}
    timed = sorted(cassette.tool_results, key=lambda result: result.started or 0)
    starts = [result.started or 0 for result in timed]
    waiting: dict[str, tuple[Line, str, str]] = {}  # by the id of each call
    part = None
    calls = [(api, e) for e in playable(cassette).exchanges if (api := find_api(e.method, e.url))]
    for number, (api, exchange) in enumerate(calls, 1):
        request = provider.accept(exchange.request).request
        for message in request.messages[-len(waiting) - 2 :] if waiting else ():
            if asked := waiting.pop(message.call_id or "", None):
                asked[0].results.append(ToolResult(*asked[1:], message.text, message.is_error))
        if exchange.unanswered:
            continue
        answer = api.read_reply(exchange.status, exchange.headers, exchange.body)
        line = Line(replace(answer, native=None) if isinstance(answer, Reply) else answer)
        if timed:
            until = calls[number][1].started or 0 if number < len(calls) else math.inf
            line.results = timed[
                bisect_left(starts, exchange.started or 0) : bisect_left(starts, until)
            ]
        elif isinstance(answer, Reply):
            waiting |= {call.id: (line, call.name, call.arguments) for call in answer.tool_calls}
        opening = tuple(replace(message, native=None) for message in request.messages[:2])
        part = parts.setdefault(role_key(request), Part(replace(request, messages=opening)))
        part.lines.append(line)
    for each in parts.values():
        each.closes = each is part
        del each.lines[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
    return list(parts.values())
