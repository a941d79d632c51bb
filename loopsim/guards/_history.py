"""A conversation that stays bounded, and valid for the provider."""

from __future__ import annotations

from dataclasses import replace

from loopsim.guards._stop import require_positive
from loopsim.messages import Message, TaskBudget, ToolCall, estimate_tokens

NOT_FINISHED = "Error: the run was stopped before this call gave a result. It may have had effects."


class History:
    def __init__(self, max_result_chars: int, max_chars: int) -> None:
        require_positive(whole=True, max_result_chars=max_result_chars, max_history_chars=max_chars)
        if max_result_chars > max_chars:
            raise ValueError(
                f"max_result_chars={max_result_chars} is over max_history_chars={max_chars}"
            )
        self.messages: list[Message] = []
        self._max_result_chars = max_result_chars
        self._max_chars = max_chars
        self._dropped_chars = 0

    def add_result(self, call: ToolCall, text: str, *, is_error: bool) -> None:
        # The results of one reply are never dropped apart, so they share the room.
        width = len(self.messages[self._last_turn()].tool_calls)
        room = min(self._max_result_chars, self._max_chars // width)
        if len(text) > room:
            tail = text[len(text) - room // 2 :]
            text = f"{text[: room // 2]}\n[{len(text) - room:,} characters left out]\n{tail}"
        self.messages.append(Message("tool", text, call_id=call.id, is_error=is_error))

    def trim(self) -> None:
        """Drop the oldest turns, each with its results. What the user said always stays."""
        size = sum(message.chars for message in self.messages)
        if size <= self._max_chars:
            return
        last_turn = self._last_turn()
        kept: list[Message] = []
        dropping = False
        for index, message in enumerate(self.messages):
            if message.role == "assistant":
                # Going well under the limit keeps the provider's prompt cache good for a while.
                dropping = index < last_turn and size > self._max_chars * 3 // 4
            if dropping and message.role != "user":
                size -= message.chars
                self._dropped_chars += message.chars
            else:
                kept.append(replace(message, detached=True) if message.native else message)
        if len(kept) < len(self.messages):
            self.messages = kept

    def task_budget(self, total: int | None) -> TaskBudget | None:
        """The provider counts the history that it sees, so only dropped turns lower `remaining`."""
        if total is None:
            return None
        dropped = estimate_tokens(self._dropped_chars)
        return TaskBudget(total, max(total - dropped, 0) if dropped else None)

    def close_open_calls(self) -> None:
        turn = self._last_turn()
        if turn >= 0:
            answered = sum(message.role == "tool" for message in self.messages[turn:])
            for call in self.messages[turn].tool_calls[answered:]:
                self.messages.append(Message("tool", NOT_FINISHED, call_id=call.id, is_error=True))

    def _last_turn(self) -> int:
        indexes = reversed(range(len(self.messages)))
        return next((i for i in indexes if self.messages[i].role == "assistant"), -1)
