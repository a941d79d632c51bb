"""How a guarded run ends when it does not finish."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, NamedTuple


class Reason(StrEnum):
    ITERATIONS = "iterations"
    TOKENS = "tokens"
    DOLLARS = "dollars"
    ALLOWANCE = "allowance"
    TIME = "time"
    PROGRESS = "progress"
    RECURRENCE = "recurrence"
    CUT_OFF = "cut-off"
    REFUSAL = "refusal"
    NO_ANSWER = "no-answer"
    ERROR = "error"


@dataclass(frozen=True, slots=True)
class Spent:
    iterations: int
    tool_calls: int
    tokens: int
    seconds: float
    progress: float
    dollars: float | None = None  # None unless a limit is in dollars: prices are slow to load


class Piece(NamedTuple):
    """One item of partial output. `source` is the name of the tool or the speaker, if known."""

    kind: Literal["tool", "text", "answer"]  # an answer is the text of a closing call
    source: str
    content: Any


class Stopped(Exception):
    """A run was ended by a guard. `partial` is its latest work, oldest first."""

    def __init__(self, reason: Reason, detail: str, spent: Spent, pieces: list[Piece]) -> None:
        Exception.__init__(self, reason, detail, spent, pieces)
        self.reason = reason
        self.detail = detail
        self.spent = spent
        self.pieces = pieces
        self.partial = [piece.content for piece in pieces]
        self.answer: str = next((p.content for p in pieces if p.kind == "answer"), "")

    def __str__(self) -> str:
        return f"stopped ({self.reason}): {self.detail}"


class NoBudget(RuntimeError):
    """A guarded client was asked for a model call that nothing would pay for."""


class Halt(BaseException):
    """Carries a stop up to the budget's `with` statement, past any `except Exception: retry`."""


def require_positive(*, whole: bool = False, **limits: float | None) -> None:
    for name, value in limits.items():
        if value is None:
            continue
        if isinstance(value, bool) or not isinstance(value, int if whole else int | float):
            raise TypeError(f"{name} must be a {'whole ' * whole}number, not {value!r}")
        if not 0 < value < math.inf:
            raise ValueError(f"{name} must be positive and finite, not {value!r}")
