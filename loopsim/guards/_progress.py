"""Tell a loop that is stuck from one that is working.

Only a step that repeats an earlier one, in both call and result, is evidence enough to stop a run.
Each adds a weight, any other step clears the slate, and the run has stalled when the weights reach
the detector's patience. So a test that is rerun between edits never adds up, and any cycle does.

Different calls with alike results may be a stuck loop or a healthy batch, and nothing in them says
which. They are weighed on a second slate, which can only warn.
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

StallKind = Literal["repeat", "cycle"]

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
    same_error: float = 0.5  # a different call, with the same class of error
    recheck: float = 0.25  # an exact repeat after something new, or of a job that is still running
    similarity: float = 0.6  # from which two calls' arguments count as similar
    warning: float = 0.6  # the share of its patience at which the detector warns


@dataclass(frozen=True, slots=True)
class Stall:
    kind: StallKind
    reason: str

    def __str__(self) -> str:
        return self.reason


@dataclass(slots=True)
class _Slate:
    steps: int = 0
    weight: float = 0.0

    def add(self, weight: float) -> None:
        self.steps += 1
        self.weight += weight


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
        self.warning: str | None = None  # why the run looks stuck, on evidence too weak to stop it
        self._patience = patience
        self._pace = pace
        self._polling = frozenset([polling] if isinstance(polling, str) else polling)
        self._tuning = tuning
        self._recent: deque[Step] = deque(maxlen=_WINDOW)  # newest first
        self._new_steps = 0
        self._repeats = _Slate()
        self._doubts = _Slate()
        self._last_time: float | None = None

    @property
    def score(self) -> float:
        """1.0 just after a step that repeated nothing, falling to 0.0 at a stall."""
        return max(0.0, 1 - self._patience_used(self._repeats))

    def observe(
        self,
        tool: str | None = None,
        args: object = None,
        result: object = None,
        text: str | None = None,
        *,
        same_reply: bool = False,
        context: object = None,
        at: float | None = None,
    ) -> Stall | None:
        """Take one step: a call and its result or, with no tool, a message and any answer to it.

        `same_reply` marks a call that was asked for together with the one before. The model had
        not seen that result yet, so only an exact repeat is held against it. `context` is whatever
        else the model was shown, such as a screenshot: steps that differ in it are not repeats.
        `at` is the step's time in seconds, for a run that was recorded.
        """
        step = Step(tool, args, result, text, context)
        now = time.monotonic() if at is None else at
        waited = self._last_time is not None and now - self._last_time >= self._pace
        self._last_time = now
        is_poll = tool is not None and (waited or tool in self._polling) and not step.failed
        stall, doubt = None, None
        if not is_poll:
            stall, doubt = self._repeat(step)
        if not (doubt or is_poll or same_reply):
            doubt = self._same_error(step) if step.failed else self._near_repeat(step)
        self._recent.appendleft(step)
        if not stall:
            self._repeats = _Slate()
        if doubt:
            self._doubts.add(doubt[0])
            if self._patience_used(self._doubts) >= self._tuning.warning:
                self.warning = doubt[1]
        elif step.failed and not same_reply:
            self._doubts.add(0)  # a new error is neither progress nor a repeat
        else:
            self._new_steps += 1
            self._doubts, self.warning = _Slate(), None
        return stall if stall and self.score == 0 else None

    def _patience_used(self, slate: _Slate) -> float:
        earned = min(self._new_steps // _STEPS_PER_EXTRA_REPEAT, _MOST_EXTRA_REPEATS)
        by_count = slate.steps / (self._patience * _STALE_STEPS_PER_REPEAT)
        return max(slate.weight / (self._patience + earned), by_count)

    def _repeat(self, step: Step) -> tuple[Stall | None, tuple[float, str] | None]:
        latest = True
        for age, earlier in enumerate(self._recent):
            if earlier.call != step.call or not (latest or earlier.result == step.result):
                continue
            latest = False
            what = f"{step.tool} gave the same result" if step.tool else "the same text came"
            match step.repeats(earlier):
                case "perhaps":
                    return None, (self._tuning.recheck, f"{what} again, but for an id")
                case "surely":
                    weight = self._weight(step, age)
                    self._repeats.add(weight)
                    stall = Stall("repeat", f"{what} again, with nothing new in between")
                    if age:
                        stall = Stall("cycle", f"{what} again, in a cycle of {age + 1} steps")
                    return stall, (weight, stall.reason)
        return None, None

    def _weight(self, step: Step, age: int) -> float:
        # A call that failed twice is not put right by other failures in between. Those of other
        # tools may be records that only read like failures, so few of them are looked past.
        times = 0
        for back, earlier in enumerate(self._recent if step.failed else ()):
            if not earlier.failed or (earlier.tool != step.tool and back > 1):
                break
            times += earlier.call == step.call and earlier.result == step.result
        if times > 1:
            return max(2 - self._repeats.weight, 1)
        excused = step.tool is not None and (age > self._repeats.steps or step.pending)
        return self._tuning.recheck if excused else 1.0

    def _same_error(self, step: Step) -> tuple[float, str] | None:
        tuning = self._tuning
        for earlier in islice(self._recent, self._doubts.steps):
            same_tool = earlier.failed and earlier.tool == step.tool
            if same_tool and earlier.error_class == step.error_class:
                close = similar(step.action, earlier.action, tuning.similarity)
                weight = tuning.reworded if close else tuning.same_error
                return weight, f"{step.tool} keeps failing in the same way"
        return None

    def _near_repeat(self, step: Step) -> tuple[float, str] | None:
        # A call is compared only with the one before: edits between test runs look alike too.
        for earlier in islice(self._recent, 1 if step.tool else self._doubts.steps + 1):
            if earlier.tool == step.tool and self._rewords(step, earlier):
                what = f"reworded calls to {step.tool}" if step.tool else "reworded messages"
                return self._tuning.reworded, f"{what} bring nothing new"
        return None

    def _rewords(self, step: Step, earlier: Step) -> bool:
        if step.result != earlier.result or step.context != earlier.context:
            return False
        if step.tool is None:
            return similar(step.action, earlier.action, _SIMILAR_TEXT)
        return (
            not step.is_receipt
            and similar(step.action, earlier.action, self._tuning.similarity)
            # Arguments that differ only in numbers walk through pages, days or ids.
            and without_numbers(step.action[:4096]) != without_numbers(earlier.action[:4096])
        )
