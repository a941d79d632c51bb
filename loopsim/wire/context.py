"""What a server does, when asked, to keep a long conversation inside the context window."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from loopsim.messages import CHARS_PER_TOKEN
from loopsim.wire.history import History
from loopsim.wire.jsontext import Json, count, optional, required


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


def responses_rules(body: Json) -> ContextRules:
    entries = optional(body, "context_management", list)
    thresholds = (count(entry, "compact_threshold") or 200_000 for entry in entries)
    return ContextRules(
        truncates=body.get("truncation") == "auto",
        compacts_at=min(thresholds, default=math.inf),
        prepares_only=body.get("generate") is False,
    )


def anthropic_rules(body: Json) -> ContextRules:
    if body.get("compaction"):
        return ContextRules(compacts_at=0, pauses=True)
    rules = ContextRules()
    for edit in optional(optional(body, "context_management", dict), "edits", list):
        trigger, kind = count(edit, "trigger", "value"), required(edit, "type", str)
        if kind.startswith("compact"):
            pauses = bool(edit.get("pause_after_compaction"))
            rules = replace(rules, compacts_at=trigger or 150_000, pauses=pauses)
        elif kind.startswith("clear_tool_uses"):
            by_calls = optional(edit, "trigger", dict).get("type") == "tool_uses"
            rules = replace(
                rules,
                clears_at=math.inf if by_calls else trigger or 100_000,
                clears_after_calls=trigger if by_calls else math.inf,
                kept_results=count(edit, "keep", "value") if "keep" in edit else 3,
                spared_tools=optional(edit, "exclude_tools", list),
            )
    return rules
