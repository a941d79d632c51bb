"""What one HTTP request and its reply cost a budget, and what they show of the run's progress."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from loopsim.guards._ask import input_estimate, tokens_used
from loopsim.guards._budget import Budget
from loopsim.messages import Message, Reply, ToolCall, estimate_tokens
from loopsim.wire import Api, WireError

_FIRST_TALLY_BYTES = 16_384
_CONTINUES = re.compile(rb'"previous_(?:response|message)_id": ?"')


@dataclass(slots=True)
class Traffic:
    """What a run's requests leave out: with server-side history, they hold results but no calls."""

    calls: deque[ToolCall] = field(default_factory=lambda: deque(maxlen=1024))
    latest_calls: Sequence[ToolCall] = ()
    unanswered: deque[int] = field(default_factory=lambda: deque(maxlen=64))  # hashes of bodies
    context_tokens: int = 0  # estimated, up to the end of the latest reply


class Exchange:
    def __init__(self, api: Api, url: str, body: bytes, budget: Budget, traffic: Traffic) -> None:
        self.budget = budget
        self._traffic = traffic
        self._reader = api.stream_reader()
        self._key = hash(body)
        self._bytes, self._next_tally = 0, _FIRST_TALLY_BYTES
        self._accepted = False
        try:
            request = api.read_request(url, body)
        except WireError:  # the provider may understand what we cannot, and will bill for it
            messages: Sequence[Message] = ()
            self._estimate, self._streams = estimate_tokens(len(body)), False
        else:
            messages = request.messages
            self._estimate, self._streams = input_estimate(request), request.stream
        if _CONTINUES.search(body):  # the provider holds the history, and bills for it again
            self._estimate += traffic.context_tokens
        self._prompt = messages[-1].text if messages else ""
        if self._key not in traffic.unanswered:  # a retry brings the same results again
            traffic.unanswered.append(self._key)
            self._observe_results(messages)
        budget.step(self._estimate)
        self._charged = self._estimate

    def opened(self, response: Any) -> bool:
        """Take the response. False if its body is still to come, through `reading` and `feed`."""
        if not response.is_success:
            return True
        if response.is_stream_consumed:
            with self.reading():
                self.feed(response.content)
            return True
        return False

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        finally:
            reply = self._tally()
            if not self._reader.ended:
                self.budget.keep(reply.text)
        self._accept()

    def feed(self, piece: bytes) -> None:
        self._reader.feed(piece)
        self._bytes += len(piece)
        if self._reader.ended:
            self._tally()  # an SDK may leave at the last event, without draining the body
            self._accept()
        elif self._streams and self._bytes >= self._next_tally:
            self._next_tally = self._bytes * 11 // 10
            self._tally()
            self.budget.check_tokens()

    def _tally(self) -> Reply:
        reply = self._reader.reply()
        tokens = tokens_used(reply, self._estimate)
        if not self._reader.ended:  # the usage that opens a stream says little of its output
            tokens = max(tokens, self._estimate + estimate_tokens(reply.as_message().chars))
        self.budget.charge(tokens - self._charged)
        self._charged = tokens
        return reply

    def _accept(self) -> None:
        if self._accepted or not self._reader.ended or self._reader.failure:
            return
        self._accepted = True
        reply, traffic = self._reader.reply(), self._traffic
        if self._key in traffic.unanswered:
            traffic.unanswered.remove(self._key)
        traffic.context_tokens = self._estimate + estimate_tokens(reply.as_message().chars)
        traffic.calls += reply.tool_calls
        traffic.latest_calls = reply.tool_calls
        if reply.tool_calls:
            self.budget.keep(reply.text)
            self.budget.allow_tools(len(reply.tool_calls))
        else:
            self.budget.observe(text=reply.text, result=self._prompt)

    def _observe_results(self, messages: Sequence[Message]) -> None:
        new = list(takewhile(lambda m: m.role != "assistant", reversed(messages)))[::-1]
        turn = messages[-len(new) - 1] if len(new) < len(messages) else None
        calls = {c.id: c for c in (turn.tool_calls if turn else self._traffic.calls)}
        steps = [(calls[m.call_id], m.text) for m in new if m.call_id in calls]
        if turn and new and not steps:  # some frameworks send results back as user text
            steps = [(call, new[-1].text) for call in self._traffic.latest_calls]
        for index, (call, result) in enumerate(steps):
            self.budget.observe(call.name, call.arguments, result, same_reply=index > 0)
