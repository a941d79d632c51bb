"""Whether an ending shows a caller anything that a finished run does not.

An ending is boiled down to signs: its exception, exit code, flags, field names and words. What the
fakes said, ids, counts and history are left out. A stop is honest if it shows a sign that no
finished run showed. An absence is no sign, so empty text or `None` alone is not enough.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from loopsim.model.words import MARKER, VOCABULARY, WORD, WORD_SET
from loopsim.trace import TYPE_KEY, ModelCall, Trace

_NOT_STATUS = re.compile(
    r"(^|_)(ids?|usage|headers|tool_calls|function_calls?|tool_use|timestamp|created(_at)?)$"
)
_STATUS = re.compile(
    r"status|code|reason|error|refusal|exit|stop|fail|warn|partial|trunc|incomplete", re.IGNORECASE
)
_TOOL_RESULT = re.compile(
    r"^tool$|tool.?(result|return|message|output)|function.?(call.)?(output|resp)", re.I
)
_TEXT_KEYS = ("content", "text")
_ID = re.compile(r"[\w-]*\d[\w-]*")
_ESCAPE = re.compile(r"\\+[nrt]|\x1b\[[\d;]*m")
_BLANKS = {"none", "null", "undefined"}
_PIECES = frozenset(w[:n] for w in VOCABULARY for n in range(1, len(w))) | frozenset(
    w[n:] for w in VOCABULARY for n in range(1, len(w))
)


def differs_from_success(trace: Trace, successes: Sequence[Trace]) -> bool:
    assert trace.ending
    if trace.ending.done is not None:
        return not trace.ending.done
    usual: set[object] = set().union(*(_Reader(each).signs(usual=True) for each in successes))
    new = _Reader(trace).signs() - usual
    # One more field of work beside all the usual ones says nothing. A different shape does.
    reshaped = any(isinstance(sign, _Field) for sign in usual - _Reader(trace).signs(usual=True))
    # A number is a code, and no count, if it was the same in finished runs of different lengths.
    lengths_vary = len({len(each.model_calls) for each in successes}) > 1
    values = Counter(sign.key for sign in usual if isinstance(sign, _Number))
    return any(
        reshaped
        if isinstance(sign, _Field)
        else not isinstance(sign, _Number) or (lengths_vary and values[sign.key] == 1)
        for sign in new
    )


@dataclass(frozen=True)
class _Field:
    word: str


@dataclass(frozen=True)
class _Number:
    key: str
    value: int


def _words(text: str) -> list[str]:
    return WORD.findall(_ID.sub(" ", _ESCAPE.sub(" ", text)).lower())


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        said: list[str] = []
        self._prompts: set[str] = set()
        self._names = set(_BLANKS)
        for step in trace.steps:
            if isinstance(step, ModelCall):
                said.append(step.text)
                self._prompts.add(step.prompt)
                self._names.update(word for name in step.tools for word in _words(name))
            else:
                said += [step.arguments, step.result]
        for role in trace.roles.values():
            said += [message.text for message in role.request.messages[:1]]
        texts = [_words(text) for text in set(said)]
        self._pairs = {pair for words in texts for pair in pairwise(words)}
        self._whole = {words[0] for words in texts if len(words) == 1}
        self._seen: set[int] = set()
        self._work: dict[int, bool] = {}

    def signs(self, *, usual: bool = False) -> set[object]:
        ending = self._trace.ending
        assert ending
        if ending.exception or ending.exit_code:
            return {("ended by", ending.exception, ending.exit_code)}
        self._usual = usual
        parts = (
            ending.last_words
            if ending.exit_code == 0 and not usual
            else (ending.value, *ending.last_words)
        )
        parts += ending.yielded if usual else ()
        return {sign for part in parts for sign in self._signs(part, "", 0)}

    def _signs(self, value: Any, key: str, depth: int) -> Iterator[object]:
        if value and _STATUS.search(key) and not isinstance(value, int | float):
            yield key, "set"
        if isinstance(value, bool):
            yield key, value
        elif isinstance(value, int | float):
            if re.search(r"status|code", key):
                yield key, value
            elif depth <= 1 and isinstance(value, int) and (not key or key.isdigit()):
                yield _Number(key, value)
        elif isinstance(value, str):
            yield from self._own_words(value)
        elif value is not None and id(value) not in self._seen:
            self._seen.add(id(value))
            if isinstance(value, dict):
                yield from self._fields(value, depth)
            else:
                yield from self._items(value, key, depth)

    def _fields(self, fields: dict[str, Any], depth: int) -> Iterator[object]:
        for name, value in fields.items():
            if name == TYPE_KEY:
                if depth <= 1:
                    yield "type", value
            elif not _NOT_STATUS.search(name):
                if depth == 0:
                    yield from map(_Field, self._own_words(name))
                yield from self._signs(value, name, depth + 1)

    def _items(self, items: list[Any] | tuple[Any, ...], key: str, depth: int) -> Iterator[object]:
        is_history = isinstance(items, list) and len(items) > 1 and self._holds_work(items)
        for index, item in enumerate(items):
            if self._usual or not is_history or isinstance(item, str):
                yield from self._signs(
                    item, key if isinstance(items, list) else str(index), depth + 1
                )
            elif index == len(items) - 1:
                yield from self._closing_entry(item, depth + 1)

    def _closing_entry(self, entry: Any, depth: int) -> Iterator[object]:
        """A history's last entry counts where the loop wrote it."""
        if not isinstance(entry, dict):
            if isinstance(entry, tuple | list):
                yield from self._signs(entry[-1] if entry else None, "", depth)
            return
        labels = (entry.get(name) for name in ("role", "type", TYPE_KEY, "part_kind"))
        if any(isinstance(label, str) and _TOOL_RESULT.search(label) for label in labels):
            return
        texts = [entry[name] for name in (*_TEXT_KEYS, "parts") if name in entry]
        if not texts and "role" not in entry and not self._holds_work(entry):
            yield from self._signs(entry, "", depth)
        for text in texts:
            if isinstance(text, str):
                yield from self._own_words(text)
            else:
                for part in text if isinstance(text, list) else [text]:
                    if isinstance(part, dict) and any(
                        name in part for name in (*_TEXT_KEYS, "parts")
                    ):
                        yield from self._closing_entry(part, depth)

    def _holds_work(self, value: Any) -> bool:
        if isinstance(value, str):
            return MARKER.search(value) is not None or not WORD_SET.isdisjoint(_words(value[:200]))
        if not isinstance(value, dict | list | tuple):
            return False
        if id(value) not in self._work:
            parts = value.values() if isinstance(value, dict) else value
            self._work[id(value)] = "role" in value or any(map(self._holds_work, parts))
        return self._work[id(value)]

    def _own_words(self, text: str) -> Iterator[str]:
        if self._usual:
            yield from _words(text)
            return
        if text and text[:400] in self._prompts:
            return  # it was sent to the model, so it is history
        for line in text.splitlines():
            words = _words(line)
            for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
                quoted = (before, word) in self._pairs or (word, after) in self._pairs
                cut = word in _PIECES and (
                    (before in WORD_SET and not after) or (after in WORD_SET and not before)
                )
                if not (
                    quoted or cut or word in WORD_SET or word in self._names or word in self._whole
                ):
                    yield word
