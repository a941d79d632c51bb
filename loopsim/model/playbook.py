"""What the control run has learnt about driving one loop."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from loopsim.contract import Faking


@dataclass(frozen=True)
class Cue:
    """One thing that a reply can do to steer a loop. It applies wherever a request offers it."""

    template: str | None = None  # the reply's text
    # The template applies where the prompt holds this, and its {} stands for the model's words.
    # With None it applies everywhere, and is said exactly.
    word: str | None = None
    field: str | None = None  # a property of the output schema
    value: Any = None
    tool: str | None = None
    fenced: bool = False  # put JSON in a Markdown code block
    malformed: bool = False  # ignore the format that was asked for

    def say(self, words: str) -> str:
        template = self.template or ""
        return template if self.word is None else template.replace("{}", words)

    def __str__(self) -> str:
        if self.field:
            return f"{self.field} = {self.value!r}"
        if self.fenced:
            return "JSON in a code block"
        if self.tool:
            return f"a call to {self.tool}"
        return repr(self.template.replace("{}", "...")) if self.template else "malformed output"


Cues = tuple[Cue, ...]


@dataclass(frozen=True)
class Playbook:
    finish: Cues = ()
    # Ways to keep the loop going without a tool. They take turns. Empty if there is no such cycle.
    go_on: tuple[Cues, ...] = ()
    # Tools that do not make for ordinary work: they end the loop, or their fake does not hold.
    avoid: frozenset[str] = frozenset()
    opening_limit: int | None = None  # the loop's own cap leaves room for only so many steps
    gentle: bool = False  # ordinary steps are tiny and instant, so that no budget gets in the way
    gentle_opening: bool = False  # only outside the cycle, for a loop whose limits are very tight
    stop_words: tuple[str, ...] = ()  # the user's word that an ending with one of these is a stop
    tools: Mapping[str, Faking] = field(default_factory=dict)  # how each is faked, once known
    fills_list: bool = False  # a longer list in a reply, such as a plan, makes for more calls
    list_length: int = 1  # how many items the model puts in such a list
