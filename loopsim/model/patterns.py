"""Strings that match a schema's regular expression."""

from __future__ import annotations

import re
import string
import warnings
from random import Random
from re import _parser  # type: ignore[attr-defined]  # the only parser that agrees with `re`
from typing import Any

_ATTEMPTS = 12
_MAX_LENGTH = 2_000
_ALPHABET = string.ascii_letters + string.digits + " _-./:@"
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


def matching_text(pattern: str, random: Random, least: int, most: float | None) -> str | None:
    """A string of a permitted length, or None if the pattern is beyond us."""
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = _parser.parse(pattern)
        for attempt in range(_ATTEMPTS):
            text = _sample(parsed, random, extra=(6, least, 0)[attempt % 3])
            if least <= len(text) <= (_MAX_LENGTH if most is None else most):
                return text
    except (re.error, OverflowError, RecursionError, ValueError):
        pass
    return None


def _sample(parsed: Any, random: Random, extra: int) -> str:
    text = ""
    for operator, argument in parsed:
        match operator.name:
            case "LITERAL":
                text += chr(argument)
            case "ANY" | "NOT_LITERAL":
                text += random.choice([c for c in string.ascii_lowercase if ord(c) != argument])
            case "IN":
                text += _one_of(argument, random)
            case "BRANCH":
                text += _sample(random.choice(argument[1]), random, extra)
            case "SUBPATTERN":
                text += _sample(argument[3], random, extra)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                low, high, body = argument
                for _ in range(min(low + extra, high, _MAX_LENGTH)):
                    text += _sample(body, random, min(extra, 3))
                    if len(text) > _MAX_LENGTH:
                        raise OverflowError
    return text


def _one_of(members: Any, random: Random) -> str:
    allowed, negated = "", False
    for operator, argument in members:
        match operator.name:
            case "NEGATE":
                negated = True
            case "LITERAL":
                allowed += chr(argument)
            case "RANGE":
                allowed += "".join(map(chr, range(argument[0], argument[1] + 1)[:128]))
            case "CATEGORY":
                escape = _CATEGORIES[argument.name.rpartition("_")[2]]
                escape = escape.upper() if "NOT" in argument.name else escape
                allowed += "".join(re.findall(escape, _ALPHABET))
    return random.choice([c for c in _ALPHABET if c not in allowed] or "~" if negated else allowed)
