"""A conversation as it is decoded item by item, and what a provider keeps between calls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from loopsim.messages import Message, Request, ToolCall, ToolSpec
from loopsim.wire.jsontext import Json, WireError

SUMMARY_CHARS = 2_000


class History:
    """Messages so far, with the bookkeeping that the pairing rules need.

    Forks share one list for as long as only one of them grows, so keeping every turn of a chain
    takes linear memory.
    """

    def __init__(self) -> None:
        self._shared: list[Message] = []
        self._length = 0
        self._chars = 0
        self.turn: Message | None = None  # the assistant's turn, while items may still join it
        self.system: tuple[str, ...] = ()
        self.index = 0  # of the item being read, as the request numbers it
        self.call_count = 0
        self.last_calls: tuple[ToolCall, ...] = ()
        self.last_calls_index = 0
        self.unanswered: dict[str, ToolCall] = {}
        self.may_be_answered: frozenset[str] = frozenset()  # calls that can wait, or have gone on
        self.summarised = 0  # messages that the model now sees only as a summary
        self.moved_thinking: str = ""  # where a signed block follows other turns than it first did
        self.breach: WireError | None = None
        self.has_gaps = False  # some of it is held where we cannot see, so pairing is unknown
        self.tool_changes: dict[str, ToolSpec | bool] = {}  # defined, restored or withdrawn

    def fork(self) -> History:
        twin = object.__new__(History)
        twin.__dict__.update(self.__dict__)
        twin.unanswered = dict(self.unanswered)
        twin.tool_changes = dict(self.tool_changes)
        return twin

    @property
    def messages(self) -> tuple[Message, ...]:
        closed = self._shared[: self._length]
        if self.turn:
            closed.append(self.turn)
        return tuple(closed)

    @property
    def chars(self) -> int:
        return self._chars + (self.turn.chars if self.turn else 0)

    def add_system(self, text: str) -> None:
        if text:
            self.system += (text,)

    def add_user(self, text: str, media: tuple[str, ...] = ()) -> None:
        self.close_turn()
        self._append(Message("user", text, media=media))

    def add_assistant(self, text: str = "", calls: Sequence[ToolCall] = ()) -> None:
        """Open an assistant turn, or add to the open one."""
        turn = self.turn or Message("assistant")
        joined = f"{turn.text}\n{text}" if turn.text and text else turn.text or text
        self.turn = Message("assistant", joined, (*turn.tool_calls, *calls))
        self.last_calls = self.turn.tool_calls
        if calls:
            self.last_calls_index = self.index
            self.call_count += len(calls)
            self.unanswered.update((call.id, call) for call in calls)

    def add_result(
        self, call_id: str, text: str, media: tuple[str, ...] = (), *, is_error: bool = False
    ) -> None:
        self.close_turn()
        self.unanswered.pop(call_id, None)
        self._append(Message("tool", text, call_id=call_id, is_error=is_error, media=media))

    def summarise(self, original: History | None) -> None:
        """Go on from a summary. Its messages stay, where they are known, but cost nothing."""
        if original:
            own = {"system": self.system or original.system, "index": self.index}
            self.__dict__.update(original.fork().__dict__, **own)
        else:
            self.has_gaps = True
            self.unanswered.clear()
        self.close_turn()
        self.summarised, self._chars = self._length, SUMMARY_CHARS

    def close_turn(self) -> None:
        if self.turn:
            self._append(self.turn)
            self.turn = None

    def just_called(self, call_id: str) -> bool:
        is_open = call_id in self.unanswered or call_id in self.may_be_answered
        return is_open or any(call.id == call_id for call in self.last_calls)

    def answered(self, given: Any, name: Any = None) -> str:
        """The id of the call that a result answers: by its id, else by name, else by position."""
        if given in self.unanswered:
            return str(given)
        namesakes = (call.id for call in self.unanswered.values() if call.name == name)
        return next(namesakes, next(iter(self.unanswered), str(given or "")))

    def reject(self, breach: WireError) -> None:
        """Note a broken rule and read on, so that the request is still whole."""
        self.breach = self.breach or breach

    def _append(self, message: Message) -> None:
        if len(self._shared) != self._length:
            self._shared = self._shared[: self._length]
        self._shared.append(message)
        self._length += 1
        self._chars += message.chars


@dataclass(slots=True)
class StoredTurn:
    """A turn that a later request can name instead of resending it."""

    history: History
    output: list[Json]  # the items that follow `history`, decoded only if they are needed
    settings: Request | None = None
    document: Json = field(default_factory=dict)
    continued: bool = False


@dataclass(slots=True)
class Memory:
    """The server-side state of one run."""

    context_window: float = math.inf  # in tokens
    summaries: dict[str, History] = field(default_factory=dict)
    turns: dict[str, StoredTurn] = field(default_factory=dict)
    conversations: dict[str, StoredTurn] = field(default_factory=dict)
    items: dict[str, Json] = field(default_factory=dict)
    call_ids: dict[Any, str] = field(default_factory=dict)

    def note_ids(self, calls: Sequence[ToolCall], history: History) -> None:
        """For clients that send calls back without their ids."""
        for position, call in enumerate(calls, history.call_count):
            self.call_ids[call.name, position] = call.id

    def with_ids(self, calls: Sequence[ToolCall], history: History) -> list[ToolCall]:
        return [
            call if call.id else replace(call, id=self.call_ids.get((call.name, n), f"call_{n}"))
            for n, call in enumerate(calls, history.call_count)
        ]
