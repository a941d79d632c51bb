"""Saying something new in the form of a recorded reply.

A reply is protocol (keywords, labels, keys, tags, phrases that the prompt dictates) around free
text. Only the free text may change.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from random import Random
from typing import Literal

from loopsim.messages import Request
from loopsim.model.prompts import prompt_text
from loopsim.model.words import phrase

Freedom = Literal["words", "added"]  # the free text is replaced, or has new words put before it
Span = tuple[int, int]

_WORD = re.compile(r"\w+(?:['\u2019./-]\w+)*")
_RUN = re.compile(rf"{_WORD.pattern}(?: {_WORD.pattern})*")
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|.)")
_ENDS_A_LABEL = re.compile(r"""["'*]{0,2} ?[:=]""")
_SIGN = re.compile(r'[A-Z_]{2,}|\w+(?=:)|"\w+"|\btrue\b|\bfalse\b|[<@~!/#]\w+')
_LABEL_WORDS = 3
_LONGEST_PHRASE = 12


class Wording:
    """`instructions` is the loop's prompt, and `keywords` are words that must always stay."""

    def __init__(self, instructions: str, keywords: Collection[str] = ()) -> None:
        self._instructions = f" {' '.join(_WORD.findall(instructions.lower()))} "
        self._keywords = {"true", "false", "null", *keywords}

    @classmethod
    def of(cls, request: Request, task: str, keywords: Collection[str]) -> Wording:
        form = json.dumps([request.output_schema, *(tool.parameters for tool in request.tools)])
        return cls(prompt_text(request).replace(task, " ") + form, keywords)

    def shape(self, text: str) -> frozenset[str]:
        """Equal for replies that make the same move."""
        return frozenset(_SIGN.findall(_filled(text, dict.fromkeys(self._slots(text), " "))))

    def vary(self, text: str, words: str, freedom: Freedom) -> str:
        """The same `words` give the same result."""
        slots, random = self._slots(text), Random(words)
        if not slots:
            return text
        main = max(slots, key=lambda span: span[1] - span[0])
        new = {main: f"{words} {text[slice(*main)]}"}
        if freedom != "added":
            new = {slot: phrase(random, 3) for slot in slots} | {main: words}
        # Where there was one word, the loop may allow no more.
        one_word = {slot for slot in new if " " not in text[slice(*slot)]}
        return _filled(text, new | {slot: new[slot].replace(" ", "-") for slot in one_word})

    def _slots(self, text: str) -> list[Span]:
        masked = _ESCAPE.sub(lambda found: "\\" * len(found[0]), text)
        return [
            (words[0].start(), words[-1].end())
            for run in _RUN.finditer(masked)
            for words in map(self._trimmed, self._free_stretches(masked, run))
            if any(re.search(r"[^\W\d]", word[0]) for word in words)
        ]

    def _free_stretches(self, text: str, run: re.Match[str]) -> Iterator[list[re.Match[str]]]:
        words = list(_WORD.finditer(text, *run.span()))
        if _ENDS_A_LABEL.match(text, run.end()):
            words = words[:-1] if len(words) > _LABEL_WORDS else []
        elif text.startswith(("(", "["), run.end()):
            words = words[:-1]
        if text.endswith(tuple("</`@!#$~"), 0, run.start()):
            words = words[1:]
        stretch: list[re.Match[str]] = []
        for word in words:
            if word[0] in self._keywords or (word[0].isupper() and len(word[0]) > 1):
                yield stretch
                stretch = []
            else:
                stretch.append(word)
        yield stretch

    def _trimmed(self, words: list[re.Match[str]]) -> list[re.Match[str]]:
        """Without the opening and the closing words that the prompt dictates."""
        sizes = range(min(len(words), _LONGEST_PHRASE), 0, -1)
        words = words[next((n for n in sizes if self._dictated(words[:n])), 0) :]
        kept = len(words) - next((n for n in sizes if self._dictated(words[-n:])), 0)
        return words[: max(kept, 0)]

    def _dictated(self, words: list[re.Match[str]]) -> bool:
        return f" {' '.join(word[0] for word in words).lower()} " in self._instructions


def _filled(text: str, slots: dict[Span, str]) -> str:
    pieces, position = [], 0
    for (start, end), words in sorted(slots.items()):
        pieces += [text[position:start], words]
        position = end
    return "".join([*pieces, text[position:]])
