"""A cassette as a list of model calls, each with what came back to it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from loopsim.cassette.model import Cassette, Turn
from loopsim.history import answers_to, since_last_reply
from loopsim.messages import Message, ToolCall
from loopsim.wire import Provider, find_api


def turns_of(cassette: Cassette) -> Sequence[Turn]:
    if cassette.imported:
        return cassette.turns
    provider, turns = Provider(), []
    for exchange in cassette.exchanges:
        if api := find_api(exchange.method, exchange.url):
            request = provider.accept(exchange.request).request
            reader = api.read_body(exchange.status, exchange.headers, exchange.body)
            reply = reader.reply()
            turn = Turn(
                replace(request, messages=abridged(request.messages)), reply, reader.failure
            )
            turn.started, turn.seconds = exchange.started, exchange.seconds
            turn.api, turn.url, turn.unanswered = api.title, exchange.url, exchange.unanswered
            turn.label = reader.label or f"HTTP {exchange.status}"
            turns.append(turn)
    pair_answers(turns)
    return turns


def opening_of(messages: Iterable[Message]) -> list[Message]:
    return [*takewhile(lambda message: message.role != "assistant", messages)]


def abridged(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Whole histories would take room by the square of the run's length."""
    opening = opening_of(messages)
    last_reply = len(messages) - len(since_last_reply(messages)) - 1
    return (*opening, *messages[max(last_reply, len(opening)) :])


def pair_answers(turns: Sequence[Turn]) -> None:
    """A result with an id may come after other agents' turns. Any other is in the next request."""
    waiting: dict[str | None, tuple[Turn, int]] = {}
    last: Turn | None = None
    for turn in turns:
        messages = turn.request.messages
        if last and not any(last.answers):
            last.answers = answers_to(last.reply.tool_calls or [ToolCall("", "")], messages)
        for message in since_last_reply(messages):
            if message.call_id in waiting:
                asker, position = waiting.pop(message.call_id)
                known = asker.answers[position]  # a tool's span knows that it failed
                failed = bool(known and known.is_error and known.call_id == message.call_id)
                asker.answers[position] = replace(message, is_error=True) if failed else message
        if turn.failure is None:
            last, calls = turn, turn.reply.tool_calls
            turn.answers = turn.answers or [None] * max(len(calls), 1)
            waiting |= {call.id: (turn, at) for at, call in enumerate(calls) if call.id}
