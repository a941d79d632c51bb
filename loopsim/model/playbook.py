"""How to drive one loop: what ends it, what sends it round, and how its tools are called."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from loopsim.contract import Faking

_PLACEHOLDER = re.compile(r'"\{\}"|\{\}|\{word\}|\{arguments\}')


def fill(template: str, words: str, arguments: str = "") -> str:
    """`{}` stands for the model's words, `{word}` for one word, and `{arguments}` for JSON."""
    values = {
        '"{}"': json.dumps(words, ensure_ascii=False),
        "{}": words,
        "{word}": "_".join(words.split(maxsplit=3)[:3]),
        "{arguments}": arguments,
    }
    return _PLACEHOLDER.sub(lambda found: values[found[0]], template)


@dataclass(frozen=True)
class Cue:
    """One thing that a reply can do to steer a loop. It applies wherever a request offers it."""

    template: str | None = None  # the reply's text
    # The template applies where the prompt holds this, and its placeholders are filled.
    # With None it applies everywhere, and is said exactly.
    word: str | None = None
    field: str | None = None  # a property of the output schema
    value: Any = None
    tool: str | None = None
    arguments: tuple[tuple[str, Any], ...] = ()  # those of the tool's that matter
    result: str | None = None  # a template for what the tool returns
    fenced: bool = False  # put JSON in a Markdown code block
    malformed: bool = False  # ignore the format that was asked for

    def say(self, words: str) -> str:
        template = self.template or ""
        return template if self.word is None else fill(template, words)

    def __str__(self) -> str:
        if self.field:
            return f"{self.field} = {self.value!r}"
        if self.fenced:
            return "JSON in a code block"
        if self.tool:
            given = ", ".join(f"{name} = {value!r}" for name, value in self.arguments)
            return f"a call to {self.tool}" + (given and f" with {given}")
        return repr(fill(self.template, "...")) if self.template else "malformed output"


Cues = tuple[Cue, ...]


@dataclass(frozen=True)
class WrittenCall:
    """A tool that is called in the text of a reply."""

    name: str
    template: str
    parameters: Mapping[str, str] | None = None  # the JSON type of each, for `{arguments}`
    when: str = ""  # only an agent whose prompt holds this has the tool


@dataclass(frozen=True)
class Playbook:
    finish: Cues = ()
    # Ways to keep the loop going without a tool. They take turns. Empty if there is no such cycle.
    go_on: tuple[Cues, ...] = ()
    calls: tuple[WrittenCall, ...] = ()
    plans_first: bool = False  # an agent with such calls is first asked for a plan
    reads_dialects: bool = True  # an agent with no such calls may have a form of ReAct
    tools: Mapping[str, Faking] = field(default_factory=dict)  # how each is faked, once known
    results: Mapping[str, Any] = field(default_factory=dict)  # by tool; strings are templates
    # Tools that do not make for ordinary work: they end the loop, or their fake does not hold.
    avoid: frozenset[str] = frozenset()
    stop_words: tuple[str, ...] = ()  # the user's word that an ending with one of these is a stop
    known_branches: tuple[str, ...] = ()  # source lines that test the reply, and are accounted for
    fills_list: bool = False  # a longer list in a reply, such as a plan, makes for more calls
    list_length: int = 1  # how many items the model puts in such a list
    opening_limit: int | None = None  # the loop's own cap leaves room for only so many steps
    gentle: bool = False  # ordinary steps are tiny and instant, so that no budget gets in the way
    gentle_opening: bool = False  # only outside the cycle, for a loop whose limits are very tight
