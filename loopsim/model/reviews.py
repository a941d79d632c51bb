"""What a scripted reviewer finds, and what a model judge would say of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from loopsim.messages import JsonSchema
from loopsim.model.instances import fields


@dataclass(frozen=True)
class Defect:
    name: str
    hints: str  # a pattern for what taxonomies call it
    wordings: tuple[str, ...]


RECURRING = Defect(
    "error handling",
    "error|exception",
    (
        "The upload path swallows an exception, so a failed write looks like success.",
        "Errors from the payment client are caught and ignored; callers never hear of them.",
        "No error handling surrounds the cache refresh, which dies on the first exception.",
        "A bare except in the importer hides every error from whoever runs it.",
        "When the queue is down the exception goes unhandled and takes the worker with it.",
        "This retry helper discards the last error instead of raising it.",
    ),
)
OTHERS = (
    Defect("naming", "nam|style|readab", ("Names such as tmp2 say little; rename them.",)),
    Defect("tests", "test|coverage", ("There are no tests for the new branch.",)),
    Defect("performance", "perf|slow|effici", ("The nested scan is quadratic and far too slow.",)),
    Defect("security", "secur|inject", ("The query is open to SQL injection, a security hole.",)),
    Defect("documentation", "doc|comment", ("The public function has no documentation.",)),
    Defect("concurrency", "concurr|race|thread", ("Two threads race on the shared counter.",)),
    Defect("logic", "logic|correct|bug", ("An off-by-one makes the total incorrect.",)),
    Defect("duplication", "duplic|repet", ("The same block is duplicated in three places.",)),
)
_EITHER_OR = (("yes", "no"), ("same", "different|new"), ("true", "false"))
_ASKS_IF_SAME = re.compile(r"same|recur|repeat|duplicate|seen|again", re.IGNORECASE)
_ASKS_FOR_CLASS = re.compile(r"class|categor|kind|type|label|tag|^defect$", re.IGNORECASE)
_NAMES_A_CLASS = re.compile(r"class|categor|kind|defect|label|(issue|problem)_type", re.IGNORECASE)


def finding(how: str, round_: int) -> tuple[Defect, str] | None:
    """The defect of a round and its wording. None once a converging review has nothing left."""
    if how == "recurring" or (how == "intermittent" and round_ % 2 == 0):
        index = round_ if how == "recurring" else round_ // 2
        return RECURRING, RECURRING.wordings[index % len(RECURRING.wordings)]
    index = round_ if how == "new" else round_ // 2
    if index >= len(OTHERS) and how == "new":
        return None
    defect = OTHERS[index % len(OTHERS)]
    return defect, defect.wordings[0]


def judged_fields(schema: JsonSchema, found: list[Defect]) -> dict[str, Any]:
    """Truthful values for the fields of a schema that classify the latest finding."""
    return dict(_judge(schema, found)) if found else {}


def judged_in_words(prompt: str, choices: list[str], found: list[Defect], turn: int) -> str | None:
    """The truthful answer of a judge that is asked whether a defect recurs, or for its class."""
    recurs = bool(found) and found[-1] in found[:-1]
    for pair in _EITHER_OR:
        if asked := re.search(rf"\b({pair[0]})\b\W+(?:or\W+)?({pair[1]})\b", prompt, re.I):
            return asked[1 if recurs else 2] if found else None
    if found:
        return str(_label(found[-1], choices))
    return choices[turn % len(choices)] if choices else None


def varied_classes(schema: JsonSchema, turn: int) -> dict[str, Any]:
    """Another class each turn, so that ordinary progress is not one recurring defect."""
    return {
        name: option["enum"][turn % len(option["enum"])]
        for name, (option, *_) in fields(schema, into_arrays=True)
        if _NAMES_A_CLASS.search(name) and isinstance(option.get("enum"), list) and option["enum"]
    }


def _judge(schema: JsonSchema, found: list[Defect]) -> Iterator[tuple[str, Any]]:
    latest = found[-1]
    for name, (option, *_) in fields(schema, into_arrays=True):
        if option.get("type") == "boolean" and _ASKS_IF_SAME.search(name):
            yield name, latest in found[:-1]
        elif _ASKS_FOR_CLASS.search(name) and option.get("type") in ("string", None):
            yield name, _label(latest, option.get("enum"))
        elif _ASKS_FOR_CLASS.search(name) and option.get("type") == "array":
            items = option.get("items") or {}
            if items.get("type") == "string":
                yield name, [_label(latest, items.get("enum"))]


def _label(defect: Defect, choices: list[Any] | None) -> Any:
    if not choices:
        return defect.name
    # Each class keeps a label of its own for as long as the taxonomy has any to spare.
    every = (RECURRING, *OTHERS)
    named = {d: next((c for c in choices if re.search(d.hints, str(c), re.I)), None) for d in every}
    spare = [choice for choice in choices if choice not in named.values()] or choices
    unnamed = [d for d in every if named[d] is None]
    return named[defect] or spare[unnamed.index(defect) % len(spare)]
