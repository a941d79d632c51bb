"""A circuit breaker for review loops: it opens when one class of defect keeps coming back."""

from __future__ import annotations

import os
import re
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from loopsim.guards._budget import Budget
from loopsim.guards._review_log import Entry, Event, append_entry
from loopsim.guards._stop import Reason, require_positive
from loopsim.guards._taxonomy import Taxonomy

# Takes a review and the classes seen so far, and names the classes of its open defects.
Judge = Callable[[str, Collection[str]], Iterable[str] | Awaitable[Iterable[str]]]


class State(StrEnum):
    CLOSED = "closed"
    OPEN = "open"
    HALF_OPEN = "half-open"


@dataclass(frozen=True, slots=True)
class Trip:
    """Why a review loop must end: `recurrence` for the breaker, `iterations` for the round cap."""

    reason: Reason
    detail: str
    round: int
    classes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"stopped ({self.reason}): {self.detail}"


class DefectBreaker:
    """Follows one review loop. It opens in the `threshold`-th round that reports one class."""

    def __init__(
        self,
        *,
        rounds: int = 8,
        threshold: int = 3,
        judge: Judge | None = None,
        judge_seconds: float = 120,
        log: str | os.PathLike[str] | None = None,
    ) -> None:
        require_positive(whole=True, rounds=rounds, threshold=threshold)
        require_positive(judge_seconds=judge_seconds)
        if not 2 <= threshold <= rounds:
            raise ValueError(f"threshold must be from 2 to rounds={rounds}, not {threshold}")
        if log is not None:
            open(log, "a").close()  # a bad path is refused now, before there is a draft to lose
        self._max_rounds = rounds
        self._threshold = threshold
        self._judge: Callable[..., Any] | None = judge
        self._judge_seconds = judge_seconds
        self._taxonomy = Taxonomy()
        self._path = log
        self._run = uuid.uuid4().hex
        self._seen: Counter[str] = Counter()
        self._trip: Trip | None = None
        self._entries: list[Entry] = []
        self.state = State.CLOSED
        self.round = 0

    @property
    def entries(self) -> Sequence[Entry]:
        return tuple(self._entries)

    def reject(self, review: str | Iterable[str]) -> Trip | None:
        """Count a round that ended in this review. A `Trip` means that the loop must end."""
        text = _joined(review)
        if self._trip or self._judge is None:
            return self._trip or self._count(self._taxonomy(text))
        try:
            with self._judge_budget():
                classes = _labels(self._judge(text, sorted(self._seen)))
        except Exception as error:
            return self._count(self._taxonomy(text), error)
        return self._count(classes)

    async def areject(self, review: str | Iterable[str]) -> Trip | None:
        """`reject`, for async code. The judge may be sync or async."""
        text = _joined(review)
        if self._trip or self._judge is None:
            return self.reject(text)
        try:
            async with self._judge_budget() as budget:
                classes = _labels(await budget.acall(self._judge, text, sorted(self._seen)))
        except Exception as error:
            return self._count(self._taxonomy(text), error)
        return self._count(classes)

    def approve(self) -> None:
        """Count the round that ended in approval."""
        self.round += 1
        self.state = State.CLOSED
        self._write("approved")

    def stopped_by(self, device: str) -> None:
        """Log that something else ended the loop, such as a budget's `Stopped.reason`."""
        self._write("stopped", device=str(device))

    def half_open(self) -> bool:
        """Allow one trial round after a change of approach. False if no round is left for it."""
        if self.state is not State.OPEN:
            raise RuntimeError(f"only an open breaker can go half-open; this one is {self.state}")
        if self.round >= self._max_rounds:
            return False
        self.state, self._trip = State.HALF_OPEN, None
        self._write("half-open")
        return True

    def _judge_budget(self) -> Budget:
        """A sub-budget, so that a judge that fails or hangs stops only itself."""
        return Budget(iterations=10, tokens=None, seconds=self._judge_seconds, progress=False)

    def _count(self, classes: set[str], judge_error: Exception | None = None) -> Trip | None:
        self.round += 1
        self._seen.update(classes)
        recurring = tuple(sorted(name for name in classes if self._seen[name] >= self._threshold))
        device = None
        if recurring:
            self.state, device = State.OPEN, "breaker"
            counts = ", ".join(f"{name} in {self._seen[name]} rounds" for name in recurring)
            self._trip = Trip(Reason.RECURRENCE, f"reviews found {counts}", self.round, recurring)
        else:
            if self.state is State.HALF_OPEN and judge_error is None:
                self.state = State.CLOSED
                self._seen = Counter({n: c for n, c in self._seen.items() if c < self._threshold})
            if self.round >= self._max_rounds:
                device = "round-cap"
                detail = f"reached the limit of {self._max_rounds} review rounds"
                self._trip = Trip(Reason.ITERATIONS, detail, self.round)
        error = None if judge_error is None else type(judge_error).__name__
        self._write("rejected", tuple(sorted(classes)), device, error)
        return self._trip

    def _write(
        self,
        event: Event,
        classes: tuple[str, ...] = (),
        device: str | None = None,
        judge_error: str | None = None,
    ) -> None:
        entry = Entry(self._run, self.round, event, self.state.value, classes, device, judge_error)
        self._entries.append(entry)
        if self._path is not None:
            append_entry(self._path, entry)


def _joined(review: str | Iterable[str]) -> str:
    return review if isinstance(review, str) else "\n".join(review)


def _labels(classes: Iterable[str]) -> set[str]:
    """A judge's classes, in one spelling."""
    names = [classes] if isinstance(classes, str) else classes
    return {re.sub(r"[\s_]+", "-", name.strip().lower()) for name in names} - {""}
