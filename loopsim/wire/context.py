"""What a server does, when asked, to keep a long conversation inside the context window."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

from loopsim.messages import CHARS_PER_TOKEN
from loopsim.wire.history import History


@dataclass(frozen=True, slots=True)
class ContextRules:
    """The thresholds are in tokens."""

    truncates: bool = False  # what does not fit is dropped
    compacts_at: float = math.inf  # the history is replaced by a summary
    pauses: bool = False  # the summary is then the whole reply
    prepares_only: bool = False  # the request is stored, and no model is run
    clears_at: float = math.inf  # old tool results are blanked
    clears_after_calls: float = math.inf
    kept_results: int = 0
    spared_tools: Collection[str] = ()

    def apply(self, history: History, chars: int, window: float) -> tuple[int, bool]:
        """The size of what the model reads, and whether the server compacts it."""
        if chars > self.clears_at * CHARS_PER_TOKEN or history.call_count > self.clears_after_calls:
            chars -= self._cleared_chars(history)
        compacts = chars > min(self.compacts_at, window) * CHARS_PER_TOKEN
        compacts = compacts and self.compacts_at < math.inf
        if compacts or self.truncates:
            chars = int(min(chars, window * CHARS_PER_TOKEN))
        return chars, compacts

    def _cleared_chars(self, history: History) -> int:
        messages = history.messages[history.summarised :]
        spared = {c.id for m in messages for c in m.tool_calls if c.name in self.spared_tools}
        results = [m for m in messages if m.role == "tool" and m.call_id not in spared]
        return sum(result.chars for result in results[: -self.kept_results or None])
