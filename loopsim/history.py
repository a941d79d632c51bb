"""Questions about a run's turns: which result answers which call, and what repeats."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, takewhile
from operator import eq
from typing import NamedTuple

from loopsim.messages import Message, ToolCall

LONGEST_CYCLE = 6


def since_last_reply(messages: Sequence[Message]) -> list[Message]:
    return [*takewhile(lambda message: message.role != "assistant", reversed(messages))][::-1]


def answers_to(calls: Sequence[ToolCall], messages: Sequence[Message]) -> list[Message | None]:
    """For each call of the last reply, what the next request says came of it.

    Results are known by their ids. Where a dialect has none they come in order, and where the
    calls were written in text, the last message answers them all.
    """
    fresh = since_last_reply(messages)
    results = [message for message in fresh if message.role == "tool"]
    by_id = {message.call_id: message for message in results if message.call_id}
    if any(call.id in by_id for call in calls):
        return [by_id.get(call.id) for call in calls]
    in_order: list[Message | None] = [*(results or fresh[-1:] * len(calls))]
    return (in_order + [None] * len(calls))[: len(calls)]


class Repetition(NamedTuple):
    """From `start` up to `end`, a block of `period` steps comes again and again."""

    start: int
    end: int
    period: int

    @property
    def times(self) -> int:
        return (self.end - self.start) // self.period


def repetitions(steps: Sequence[Hashable], longest: int = LONGEST_CYCLE) -> Iterator[Repetition]:
    """Each stretch in which a block is played twice or more in a row, shortest blocks first."""
    for period in range(1, longest + 1):
        start = 0
        for same, run in groupby(map(eq, steps, steps[period:])):
            length = len(list(run))
            if same and length >= period:
                yield Repetition(start, start + length + period, period)
            start += length


def most_repeats(steps: Sequence[Hashable]) -> int:
    return max((each.times for each in repetitions(steps)), default=min(len(steps), 1))
