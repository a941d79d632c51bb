"""Whether a calling program can tell a stopped run from a finished one.

It can test an exception, an exit code, a type, or a status. A status is a place in the result that
finished runs fill with a fixed label, or leave empty. The place that holds the answer is none,
whatever is written there, and an absence is no sign: empty text or `None` alone is not enough.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from loopsim.model.words import WORD, WORD_SET, is_generated
from loopsim.trace import TYPE_KEY, Ending, ModelCall, Trace

Place = tuple[str, ...]  # the keys that lead to a value
Contents = dict[Place, set[object]]

_STATUS_NAME = re.compile(
    r"status|state$|outcome|code$|reason|error|refusal|exit|stop|fail|warn|partial|trunc|incomplete"
    r"|^(__|sub)?(type|kind|event)(__)?$",
    re.IGNORECASE,
)
_VERDICT_NAME = re.compile(r"(is_?)?(status|state|outcome|ok|done|success|completed?|finished)")
_SUCCESS = re.compile(r"(true|ok|done|success(ful)?|succeeded|completed?|finished)\b", re.I)
_BOOKKEEPING = re.compile(
    r"(^|_)(ids?|usage|headers|tool_(calls|use|choice)|function_calls?|timestamp|created(_at)?)$"
)
_MESSAGE_KEYS = {"role", "parts", "source", "call_id", "tool_call_id", "tool_calls"}
_LABEL = re.compile(r"[\w.:-]*\w|[A-Z_\d]{2,} \S+")  # the second is how an enum is copied
_JSON_LINE = re.compile(r"^(?:data: ?)?(\{.*\})\s*\Z", re.MULTILINE | re.DOTALL)
_ITEM, _EVENT = "[]", "[event]"
_DEEPEST = 4
_WORK = object()  # stands for anything that the fakes wrote
_FILLED = object()  # stands for a list or an object that is not empty


def signals_a_stop(trace: Trace, successes: Sequence[Trace], stop_words: Sequence[str]) -> bool:
    """`stop_words` are what the user has declared to be the sign of a stop."""
    ending, finished = trace.ending, [each.ending for each in successes if each.ending]
    assert ending
    if ending.done is not None:
        return not ending.done
    if ending.exception or ending.exit_code:
        how = ending.exception, ending.exit_code
        return all(how != (each.exception, each.exit_code) for each in finished)
    shown = _contents(trace, whole=False)
    usual = [_contents(each, whole=True) for each in successes]
    lengths_vary = len({len(each.model_calls) for each in successes}) > 1
    news = [
        (place, value)
        for place, values in shown.items()
        for value in values
        if _is_a_sign(place, value, [each.get(place, {None}) for each in usual], lengths_vary)
    ]
    if _says_success(shown, usual):
        return any(isinstance(value, bool) or _is_verdict(place) for place, value in news)
    return (
        bool(news)
        or _has_another_shape(ending.value, [each.value for each in finished])
        or any(_says(ending, w) and not any(_says(e, w) for e in finished) for w in stop_words)
    )


def own_words(trace: Trace, successes: Sequence[Trace]) -> str | None:
    """A phrase of the loop's own that this ending has and no finished run had."""
    assert trace.ending
    heard = (step.heard for step in trace.steps if isinstance(step, ModelCall))
    finished = (text for each in successes if each.ending for text in _texts_of(each.ending))
    known = "\n".join((*_said(trace), *heard, *finished))
    for text in reversed(list(_texts_of(trace.ending))):
        unquoted = WORD.sub(lambda word: "\n" if word[0] in WORD_SET else word[0], text)
        for phrase in re.findall(r"\b[^\W\d_]+(?: [^\W\d_]+){1,5}\b", unquoted):
            if phrase not in known:
                return str(phrase)
    return None


def _is_a_sign(place: Place, value: object, usual: list[set[object]], lengths_vary: bool) -> bool:
    """`usual` is what each finished run held in that place."""
    if value is None or any(value in each for each in usual):
        return False
    name = place[-1] if place else ""
    is_fixed = all(each == usual[0] for each in usual)
    if isinstance(value, bool):
        return True
    if isinstance(value, int):
        # With no name, a number is a code if runs of different lengths gave the same one.
        is_code = is_fixed and lengths_vary and (not name or name.isdigit())
        return is_code or re.search("status|code", name) is not None
    if _STATUS_NAME.search(name) or _is_verdict(place):
        return True
    if value is _WORK or value is _FILLED or _ITEM in place or not is_fixed:
        return False
    if place == (_EVENT,):
        return False  # a piece of streamed text
    return all(each is None or _LABEL.fullmatch(str(each)) for each in usual[0]) if usual else False


def _is_verdict(place: Place) -> bool:
    return len(place) == 1 and _VERDICT_NAME.fullmatch(place[0].lower()) is not None


def _says_success(shown: Contents, usual: list[Contents]) -> bool:
    return any(
        _SUCCESS.match(str(value)) and all(value in each.get(place, ()) for each in usual)
        for place in filter(_is_verdict, shown)
        for value in shown[place]
    )


def _has_another_shape(value: Any, usual: list[Any]) -> bool:
    """Another type, or other fields. One more field beside all the usual ones says nothing."""
    alike = [each for each in usual if type(each) is type(value)]
    if isinstance(value, dict):
        return all(value.keys() - each.keys() and each.keys() - value.keys() for each in alike)
    return value is not None and value != "" and not alike


def _says(ending: Ending, words: str) -> bool:
    return any(words.casefold() in text.casefold() for text in _texts_of(ending))


def _texts_of(ending: Ending) -> Iterator[str]:
    return _texts((ending.value, ending.last_words), set())


def _texts(value: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple) and id(value) not in seen:
        seen.add(id(value))
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part, seen)


def _said(trace: Trace) -> set[str]:
    texts = (step.text if isinstance(step, ModelCall) else step.result for step in trace.steps)
    return set(filter(None, texts))


def _contents(trace: Trace, *, whole: bool) -> Contents:
    """What is in each place of the ending. Unless `whole`, only what it closes with."""
    ending, said = trace.ending, {text[:40] for text in _said(trace) if len(text) > 5}
    assert ending
    found: Contents = defaultdict(set)

    def is_work(value: Any) -> bool:
        return any(is_generated(t) or any(s in t for s in said) for t in _texts(value, set()))

    def add(value: Any, place: Place) -> None:
        if isinstance(value, dict | list | tuple):
            found[place].add(_FILLED if value else None)
            for key, part in parts(value) if len(place) < _DEEPEST else ():
                add(part, (*place, key))
        elif isinstance(value, str):
            found[place].add(_WORK if is_work(value) else value or None)
        elif not isinstance(value, float):
            found[place].add(value)

    def parts(value: Any) -> list[tuple[str, Any]]:
        if isinstance(value, dict):
            return [(key, part) for key, part in value.items() if not _BOOKKEEPING.search(key)]
        if isinstance(value, tuple):
            return [(str(index), part) for index, part in enumerate(value)]
        if whole or (len(value) == 1 and not _is_message(value[0])):
            return [(_ITEM, part) for part in value]
        # A longer list is a history. Its last entry counts where the loop wrote it.
        return [(_ITEM, last) for last in value[-1:] if not (_is_message(last) or is_work(last))]

    is_printed = ending.exit_code is not None
    value = _decoded(ending.value)
    if not (is_printed and isinstance(value, str)):
        add(value, ())
    for event in () if is_printed else ending.yielded if whole else ending.last_words:
        add(_decoded(event), (_EVENT,))
    return dict(found)


def _is_message(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    return "Message" in entry.get(TYPE_KEY, "") or not _MESSAGE_KEYS.isdisjoint(entry)


def _decoded(value: Any) -> Any:
    """Text that ends in a JSON object is read as its caller would read it."""
    if isinstance(value, str):
        for start in re.finditer(r"^(?=\{|data:)", value, re.MULTILINE):
            with suppress(ValueError):
                if found := _JSON_LINE.match(value, start.start()):
                    return json.loads(found[1])
    return value
