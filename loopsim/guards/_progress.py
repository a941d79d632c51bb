"""Tell a loop that is stuck from one that is working.

A step that brings something new clears the slate. A step that repeats an earlier one adds a weight,
and the run has stalled when the weights since the last new step reach the detector's patience. So a
test that is rerun between edits never adds up, and a cycle of any shape does.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from loopsim.guards._fingerprint import Step, similar, without_numbers
from loopsim.guards._stop import require_positive

StallKind = Literal["repeat", "cycle", "near-repeat", "same-error"]

_WINDOW = 24
_SIMILAR_TEXT = 0.85
# Long runs stumble more often, so new work earns patience: one more repeat for so many new steps.
_STEPS_PER_EXTRA_REPEAT, _MOST_EXTRA_REPEATS = 6, 4
# However light they are, this many stale steps in a row use up one unit of patience.
_STALE_STEPS_PER_REPEAT = 4


@dataclass(frozen=True, slots=True)
class Tuning:
    """What a stale step counts against the detector's patience. An exact repeat counts 1."""

    reworded: float = 0.7  # a similar call, with the same result or class of error
    same_error: float = 0.4  # a different call, with the same class of error
    recheck: float = 0.25  # an exact repeat after something new, or of a job that is still running
    similarity: float = 0.6  # from which two calls' arguments count as similar


@dataclass(frozen=True, slots=True)
class Stall:
    kind: StallKind
    reason: str

    def __str__(self) -> str:
        return self.reason


class ProgressDetector:
    """Watches one run, a step at a time.

    `patience` is the number of exact repeats in a row that make a stall. A call that succeeds
    `pace` seconds or more after the step before it is a paced poll, as is any successful call to
    a tool in `polling`; only a deadline or a cap ends those.
    """

    def __init__(
        self,
        *,
        patience: float = 2,
        pace: float = 30,
        polling: Collection[str] = (),
        tuning: Tuning = Tuning(),
    ) -> None:
        require_positive(patience=patience, pace=pace)
        self._patience = patience
        self._pace = pace
        self._polling = frozenset([polling] if isinstance(polling, str) else polling)
        self._tuning = tuning
        self._recent: deque[Step] = deque(maxlen=_WINDOW)  # newest first
        self._new_steps = 0
        self._since_new = 0
        self._stale_steps = 0
        self._staleness = 0.0
        self._last_time: float | None = None

    @property
    def score(self) -> float:
        """1.0 just after a step that brought something new, falling to 0.0 at a stall."""
        earned = min(self._new_steps // _STEPS_PER_EXTRA_REPEAT, _MOST_EXTRA_REPEATS)
        by_weight = self._staleness / (self._patience + earned)
        by_count = self._stale_steps / (self._patience * _STALE_STEPS_PER_REPEAT)
        return max(0.0, 1 - max(by_weight, by_count))

    def observe(
        self,
        tool: str | None = None,
        args: object = None,
        result: object = None,
        text: str | None = None,
        *,
        same_reply: bool = False,
    ) -> Stall | None:
        """Take one step: a call and its result or, with no tool, a message and any answer to it.

        `same_reply` marks a call that was asked for together with the one before. The model had
        not seen that result yet, so only an exact repeat is held against it.
        """
        step = Step(tool, args, result, text)
        now = time.monotonic()
        waited = self._last_time is not None and now - self._last_time >= self._pace
        self._last_time = now
        is_poll = tool is not None and not step.failed and (waited or tool in self._polling)
        found = None if is_poll else self._repeat(step)
        if not (found or is_poll or same_reply):
            found = self._same_error(step) if step.failed else self._near_repeat(step)
        self._recent.appendleft(step)
        if found:
            weight, stall = found
            self._staleness += weight
            self._stale_steps += 1
            self._since_new += 1
            return stall if self.score == 0 else None
        if step.failed and not same_reply:
            self._since_new += 1  # a new error is neither progress nor a repeat
        else:
            self._new_steps += 1
            self._since_new, self._stale_steps, self._staleness = 0, 0, 0.0
        return None

    def _repeat(self, step: Step) -> tuple[float, Stall] | None:
        for age, earlier in enumerate(self._recent):
            if earlier.tool == step.tool and step.same_action(earlier):
                if not step.same_result(earlier):
                    continue
                excused = step.tool is not None and (age > self._since_new or step.pending)
                weight = self._tuning.recheck if excused else 1.0
                what = f"{step.tool} gave the same result" if step.tool else "the same text came"
                if age:
                    return weight, Stall("cycle", f"{what} again, in a cycle of {age + 1} steps")
                return weight, Stall("repeat", f"{what} again, with nothing new in between")
        return None

    def _same_error(self, step: Step) -> tuple[float, Stall] | None:
        tuning = self._tuning
        for earlier in islice(self._recent, self._since_new):
            if earlier.failed and (earlier.tool, earlier.error_class) == (
                step.tool,
                step.error_class,
            ):
                close = similar(step.action, earlier.action, tuning.similarity)
                reason = f"{step.tool} keeps failing in the same way: {step.result[:100]!r}"
                return tuning.reworded if close else tuning.same_error, Stall("same-error", reason)
        return None

    def _near_repeat(self, step: Step) -> tuple[float, Stall] | None:
        # A call is compared only with the one before: edits between test runs look alike too.
        for earlier in islice(self._recent, 1 if step.tool else self._since_new + 1):
            if earlier.tool == step.tool and self._rewords(step, earlier):
                what = f"reworded calls to {step.tool}" if step.tool else "reworded messages"
                return self._tuning.reworded, Stall("near-repeat", f"{what} bring nothing new")
        return None

    def _rewords(self, step: Step, earlier: Step) -> bool:
        if step.tool is None:
            return similar(step.action, earlier.action, _SIMILAR_TEXT) and step.same_result(earlier)
        return (
            step.result == earlier.result
            and not step.is_receipt
            and similar(step.action, earlier.action, self._tuning.similarity)
            # Arguments that differ only in numbers walk through pages, days or ids.
            and without_numbers(step.action) != without_numbers(earlier.action)
        )
