"""From a test that a piece of a reply has failed, the piece that would pass it."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from random import Random
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

from loopsim.model.instances import Instance
from loopsim.model.words import unused_words
from loopsim.suite.learning.sight import GENERATED, Lead, Place, Sight

_MOST_CHOICES = 12
_LONGEST_CONSTANT = 80
_SOME_NUMBER = "47"  # for digits in a pattern, until it is seen what they are compared with
_GAP = "\0"  # optional white space in a pattern
_EXAMPLES = {int: 1, float: 1.0, bool: False, "int": 1, "float": 1.0, "bool": False}


class Leads:
    """Notes leads in a sight. A piece is text that the loop cut from the reply or the result."""

    def __init__(self, sight: Sight, prompt: str) -> None:
        self.place = Place("", 0)
        self._sight = sight
        self._prompt = prompt
        self._fresh = unused_words(sight.text)

    def locate(self, value: Any) -> str | None:
        """The piece as the reply spells it, if `value` is one."""
        if not isinstance(value, str) or not (value := str.strip(value)):
            return None
        text = self._sight.text
        if value.lower() == text.strip().lower():
            return text
        for source in (text, self._sight.result):
            if len(value) <= len(source) and (at := source.lower().find(value.lower())) >= 0:
                piece = source[at : at + len(value)]
                if GENERATED.search(piece) or f': "{piece}"' in source or piece == _SOME_NUMBER:
                    return piece
        return None

    def parsed(self, value: Any) -> str | None:
        """The JSON in the reply from which this object was read, if it was."""
        if type(value) is dict and value:
            with suppress(TypeError, ValueError):
                spellings = (json.dumps(value, ensure_ascii=plain) for plain in (False, True))
                return next((each for each in spellings if each in self._sight.text), None)
        return None

    def one_of(self, piece: str, names: Iterable[Any]) -> None:
        texts = [name for name in names if _is_constant(name) and name.lower() != piece.lower()]
        for name in sorted(texts, key=lambda name: name not in self._prompt)[:_MOST_CHOICES]:
            if GENERATED.search(piece) or piece == self._sight.text:
                self._note(name, piece, name, is_choice=True)
            else:
                self._note(name, f': "{piece}"', f': "{name}"', is_choice=True)

    def starting(self, piece: str, prefix: Any) -> None:
        if _is_constant(prefix) and not piece.lower().startswith(prefix.lower()):
            rest = piece if _is_only_words(piece) else self._words()
            gap = "\n" if prefix.startswith("```") else "" if prefix[-1].isspace() else " "
            self._note(prefix, piece, f"{prefix}{gap}{rest}", f"{prefix}{gap}{self._words()}")

    def ending(self, piece: str, suffix: Any) -> None:
        if _is_constant(suffix) and not piece.lower().endswith(suffix.lower()):
            self._note(suffix, piece, f"{piece} {suffix}", suffix)

    def holding(self, piece: str, part: Any, times: int = 1) -> None:
        if _is_constant(part) and piece.lower().count(part.lower()) < times:
            is_label = len(part.strip()) > 1
            gap = "\n" if part.startswith("```") else " " * is_label
            added = "".join(f"{part}{gap}{self._words()}" for _ in range(times))
            before = "\n" if is_label and f'"{piece}"' not in self._sight.text else " " * is_label
            self._note(part, piece, f"{piece}{before}{added}", added * is_label)

    def matching(self, piece: str, pattern: re.Pattern[str]) -> None:
        parsed = _parser.parse(pattern.pattern, pattern.flags)
        for branch in range(_MOST_CHOICES):
            sampler = _Sampler(self._fresh, branch, pattern.flags)
            text = _with_gaps(sampler.sample(parsed))
            if text.strip() and pattern.search(text):
                goes_after = not _is_only_words(piece) and not self._is_json(piece)
                new = f"{piece}\n{text}" if goes_after and pattern.search(f"x\n{text}") else text
                self._note(f"{pattern.pattern} {branch}", piece, new, text)
            if branch + 1 >= sampler.branches:
                return

    def number(self, piece: str, bound: float | None = None) -> None:
        old = quoted if (quoted := f'"{piece}"') in self._sight.text else piece
        for number in (10, 1, 100) if bound is None else (bound, bound + 1, bound - 1):
            self._note(str(number), old, json.dumps(number))

    def json(self, piece: str, schema: Any = None) -> None:
        """The key is a placeholder, by which the object is known until its real keys are."""
        value = {next(self._fresh): next(self._fresh)}
        if schema:
            value = Instance(schema, Random(0), text=self._words, steady=True).build()
        quoted = f'"{piece}"'
        old = quoted if quoted in self._sight.text and not schema else piece
        self._note("JSON", old, json.dumps(value, ensure_ascii=False))

    def nested(self, piece: str, *, as_list: bool = False) -> None:
        """A string in the reply's JSON is used as an object or a list."""
        if (quoted := f'"{piece}"') in self._sight.text:
            self._note("list", quoted, f"[{quoted}]") if as_list else self.json(piece)

    def key(self, value: dict[str, Any], name: Any) -> None:
        if (old := self.parsed(value)) and _is_constant(name) and name not in value:
            self._note(name, old, _object(value, {name: self._words()}), json.dumps(name))

    def flag(self, value: dict[str, Any], name: str) -> None:
        if old := self.parsed(value):
            for truth in (True, False):
                self._note(f"{name} {truth}", old, _object(value, {name: truth}))

    def keywords(self, value: dict[str, Any], function: Any) -> None:
        """The object is spread over a function's parameters."""
        if not (old := self.parsed(value)):
            return
        if hasattr(function, "model_json_schema"):
            return self.json(old, function.model_json_schema())
        named = {
            name: each
            for name, each in inspect.signature(function).parameters.items()
            if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL) and name != "self"
        }
        needed = [name for name, each in named.items() if each.default is each.empty]
        if named and not set(needed) <= value.keys() <= named.keys():
            names = needed or list(named)[:1]
            new = {n: _EXAMPLES.get(named[n].annotation, self._words()) for n in names}
            self._note(",".join(names), old, json.dumps(new, ensure_ascii=False))
        return None

    def _words(self) -> str:
        return f"{next(self._fresh)} {next(self._fresh)} {next(self._fresh)}"

    def _is_json(self, piece: str) -> bool:
        return piece.startswith("{") and piece == self._sight.text

    def _note(
        self, wanted: str, old: str, new: str, addition: str = "", *, is_choice: bool = False
    ) -> None:
        in_result = old not in self._sight.text
        lead = Lead(self.place, wanted, old, new, addition, is_choice, in_result)
        self._sight.leads[self.place, wanted] = lead


def _is_constant(value: Any) -> bool:
    return (
        type(value) is str
        and 0 < len(value.strip()) <= _LONGEST_CONSTANT
        and not GENERATED.search(value)
    )


def _is_only_words(piece: str) -> bool:
    return not GENERATED.sub("", piece).strip()


def _object(value: dict[str, Any], more: dict[str, Any]) -> str:
    real = {key: item for key, item in value.items() if not GENERATED.fullmatch(key)}
    return json.dumps(real | more, ensure_ascii=False)


def _with_gaps(text: str) -> str:
    """White space that a pattern only allows is put where two words would otherwise touch."""
    text = re.sub(rf"(?<=[:\uff1a]){_GAP}+(?=[^\s{_GAP}])", " ", text)
    return re.sub(rf"(?<=\w){_GAP}+(?=[\w{{`])", "\n", text).replace(_GAP, "")


class _Sampler:
    """A short text that matches a pattern, with generated words wherever any text will do."""

    def __init__(self, fresh: Iterator[str], branch: int, flags: int) -> None:
        self.branches = 1
        self._fresh = fresh
        self._branch = branch
        self._flags = flags
        self._groups: dict[int, str] = {}

    def sample(self, parsed: Any, *, captured: bool = False) -> str:
        return "".join(self._item(parsed, item, captured) for item in parsed)

    def _item(self, parent: Any, item: Any, captured: bool) -> str:
        operator, argument = item
        match operator.name:
            case "LITERAL":
                return chr(argument)
            case "ANY" | "IN" | "NOT_LITERAL":
                return self._character(_parser.SubPattern(parent.state, [item]))
            case "BRANCH":
                self.branches = max(self.branches, len(options := argument[1]))
                return self.sample(options[self._branch % len(options)], captured=captured)
            case "SUBPATTERN":
                text = self.sample(argument[3], captured=captured or argument[0] is not None)
                return self._groups.setdefault(argument[0], text) if argument[0] else text
            case "GROUPREF":
                return self._groups.get(argument, "")
            case "ASSERT" if argument[0] < 0:
                return self.sample(argument[1])
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                return self._repeat(*argument, captured=captured)
        return ""

    def _repeat(self, least: int, most: int, body: Any, *, captured: bool) -> str:
        fits = _compiler.compile(body, self._flags).fullmatch
        if most > 20 and fits("a") and fits("z"):
            if not (least or captured or fits(" ")):
                return ""
            words = " ".join(next(self._fresh) for _ in range(3 if fits(" ") else 1))
            return words if captured or least else _GAP
        if most > 1 and captured and fits("1") and not fits(" "):
            return _SOME_NUMBER
        if not least and (fits(" ") or fits("\n")):
            return _GAP if fits(" ") and fits("\n") else "\n" if fits("\n") else " "
        if not least and not captured and body.getwidth()[1] == 1:
            return ""
        return self.sample(body, captured=captured) * max(least, 1)

    def _character(self, body: Any) -> str:
        fits = _compiler.compile(body, self._flags).fullmatch
        listed = (chr(code) for kind, code in _members(body) if kind.name == "LITERAL")
        return next((each for each in (*listed, *" 1aA\n-") if fits(each)), "")


def _members(body: Any) -> Any:
    operator, argument = body[0]
    return argument if operator.name == "IN" else ()
