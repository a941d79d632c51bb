"""Finds the total at which a loop stops, by pressing it with steps of different strengths.

A run that stops after k steps brackets the limit between two of its running totals. Which two
depends on where the guard looks, so each habit is tried in turn. If no habit fits every run, the
heaviest run was stopped for the size of one step, such as by a request timeout, and is set aside.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple


class Habit(NamedTuple):
    """Where a guard looks: it let the run past one step, and stopped it at a later one."""

    passed: int  # offsets from the last step
    stopped: int
    ahead: int = 0  # it adds this many further steps to the total


# After each step; one wrap-up call later; looking a step ahead; once in each round of a few calls.
_HABITS = (
    Habit(-1, 0),
    Habit(-2, -1),
    Habit(-1, 0, 1),
    Habit(-2, 0),
    Habit(-3, 0),
    Habit(-4, 0, 1),
)
_STEPS = 24  # enough for one run to bracket a limit within 5%
_FAR = 20  # times the ceiling
_FAR_STEPS = 10
_MAX_RUNS = 30
_PRECISION = 1.05
_SLACK = 1.005
_OVERSHOOT = 1.06


@dataclass(frozen=True)
class Reading:
    strength: float
    totals: tuple[float, ...]  # 0, then the running total after each step
    early: bool  # it stopped sooner than it does with light steps
    interrupted: bool = False  # in the middle of its last step

    @property
    def steps(self) -> int:
        return len(self.totals) - 1

    def total_at(self, offset: int, ahead: int = 0) -> float:
        index = self.steps + offset
        if index <= 0:
            return 0.0
        return self.totals[index] + ahead * (self.totals[index] - self.totals[index - 1])


@dataclass(frozen=True)
class Channel:
    """One way of making steps heavier."""

    press: Callable[[float, float], Reading]  # the strength, and the total at which to give up
    resent: bool = False  # each step's weight is paid for again by every later step
    max_strength: float = math.inf
    ordinary: float = math.inf  # heavier steps may be weighed differently, so they are avoided
    jitter: float = 0.0  # by how much two readings of one limit may differ


@dataclass(frozen=True)
class Measurement:
    """A limit, or a bound that other limits impose. With neither, it ran past the ceiling."""

    limit: float | None = None
    bound: float | None = None
    reading: Reading | None = None  # the longest run that the limit stopped, or the heaviest


def measure(
    channel: Channel, ceiling: float, cap: int | None, *, insist: bool = True
) -> Measurement:
    """`cap` is the number of steps after which the loop stops anyway."""
    return _Search(channel, ceiling, cap).run(insist)


def measure_far(channel: Channel, ceiling: float, cap: int | None) -> Measurement:
    """As `measure`, but a limit above the ceiling is found too.

    A few very heavy steps come first, which for a loop with no limit is the only run needed.
    """
    far, steps = ceiling * _FAR, max(1, min(_FAR_STEPS, (cap or _STEPS) - 1))
    if channel.max_strength * steps < far:
        return measure(channel, ceiling, cap)
    heavy = channel.press(far / steps, far)
    if not heavy.early and heavy.totals[-1] > far / 2:
        return Measurement()
    near = measure(channel, ceiling, cap)
    if near.limit or near.bound is not None or not heavy.early or heavy.totals[-1] < ceiling:
        return near
    beyond = measure(channel, min(far, heavy.totals[-1] * 2), cap)
    return beyond if beyond.limit else near


def broke_through(reading: Reading, limit: float) -> bool:
    """Whether the run went on well past the limit, however seldom its guard looks."""
    return reading.total_at(min(habit.passed for habit in _HABITS)) > 1.2 * limit


class _Search:
    def __init__(self, channel: Channel, ceiling: float, cap: int | None) -> None:
        self._channel = channel
        self._ceiling = ceiling
        self._cap = cap
        self._steps = _STEPS if cap is None else max(1, min(_STEPS, cap - 1))
        self._readings: list[Reading] = []
        self._too_heavy = math.inf
        self._checked: set[tuple[Habit, str]] = set()

    def run(self, insist: bool) -> Measurement:
        aim = self._ceiling * _OVERSHOOT
        strength = self._strength_for(aim, self._steps)
        low, high = 0.0, math.inf
        early: list[Reading] = []
        for _ in range(_MAX_RUNS):
            strength = min(strength, self._channel.max_strength)
            if any(abs(reading.strength / strength - 1) < 1e-3 for reading in self._readings):
                break  # nothing new can be learnt
            self._readings.append(self._channel.press(strength, aim + 4 * strength))
            low, high, habit = self._fit()
            early = sorted((r for r in self._readings if r.early), key=lambda r: r.steps)
            if low > self._ceiling + self._channel.jitter:
                return Measurement()
            if not early:
                heavier = self._heavier() if insist else None
                if heavier is None:
                    return self._out_of_reach()
                strength, aim = heavier, self._ceiling * _OVERSHOOT
            elif exact := _same_interruption(early, self._channel.jitter):
                return self._found(exact, early)
            elif (next_strength := self._narrow(low, high, habit, early)) is not None:
                strength, aim = next_strength, high * 1.1
            else:
                return self._found(roundest(low, high), early)
        if not early:
            return self._out_of_reach()
        confirmed = early[0].steps != early[-1].steps or self._steps == 1
        return self._found((low + high) / 2, early) if confirmed else Measurement()

    def _narrow(self, low: float, high: float, habit: Habit, early: list[Reading]) -> float | None:
        """The next strength to try, or None once the limit is known well enough."""
        longest = early[-1]
        most = max(self._steps, 2) if longest.interrupted else self._steps
        if longest.steps < 0.6 * most:
            return self._strength_for(high * 1.1, most)
        if high > low * _PRECISION + self._channel.jitter and not (
            longest.interrupted and len(early) == 1
        ):
            middle = math.sqrt(low * high) if low > high / 16 else high / 4
            return self._strength_for(middle, longest.steps + habit.stopped + habit.ahead, longest)
        # Heavy steps must stop it at the same total, which also tells the habits apart.
        few = max(1, longest.steps // 4) + habit.ahead
        if few < (ordinary := math.ceil(high * 1.1 / self._channel.ordinary)) < longest.steps:
            few = ordinary
        for side, total in (("above", high * 1.04), ("below", low * 0.96)):
            precise_anyway = side == "below" and longest.steps >= 0.8 * _STEPS
            if (habit, side) not in self._checked and most > 1 and not precise_anyway:
                self._checked.add((habit, side))
                heavy = self._strength_for(total, few + self._channel.resent)
                allowed = heavy < min(self._too_heavy, self._channel.max_strength)
                return heavy if allowed else longest.strength * 0.8
        return None

    def _found(self, limit: float, early: list[Reading]) -> Measurement:
        return (
            Measurement(limit, reading=early[-1])
            if limit <= self._ceiling * 1.02 + self._channel.jitter
            else Measurement()
        )

    def _strength_for(self, total: float, steps: int, guide: Reading | None = None) -> float:
        """The strength at which the running total reaches `total` at that step."""
        guide = guide or (self._readings[-1] if self._readings else None)
        whole = min(steps, guide.steps - guide.interrupted) if guide else 0
        scale = 1.0
        if guide and whole > self._channel.resent and guide.totals[whole]:
            scale = guide.totals[whole] / (guide.strength * self._weight(whole))
        return total / (scale * self._weight(steps))

    def _weight(self, steps: int) -> float:
        return max(1, steps * (steps - 1) / 2 if self._channel.resent else steps)

    def _fit(self) -> tuple[float, float, Habit]:
        while True:
            early = [reading for reading in self._readings if reading.early]
            for habit in _HABITS if any(r.steps > 1 for r in early) else _HABITS[:1]:
                low = max(
                    (r.total_at(habit.passed, habit.ahead) for r in self._readings), default=0.0
                )
                if any(r.interrupted for r in early):  # then it needs no step to end
                    low = max([low, *(r.totals[-1] for r in self._readings if not r.early)])
                high = min(
                    (r.total_at(habit.stopped, habit.ahead) for r in early), default=math.inf
                )
                if low <= high * _SLACK + self._channel.jitter and high > 0:
                    return low, high, habit
            heaviest = max(early, key=lambda reading: reading.strength)
            self._readings.remove(heaviest)
            self._checked.clear()
            self._too_heavy = min(self._too_heavy, heaviest.strength)

    def _heavier(self) -> float | None:
        """The next strength to try, if a heavier one can still bring the ceiling nearer."""
        *lighter, last = sorted(self._readings, key=lambda reading: reading.strength)
        stalled = lighter and last.totals[-1] < lighter[-1].totals[-1] * 1.01
        if (
            stalled
            or last.strength >= self._channel.max_strength
            or last.totals[-1] > 2 * self._ceiling
        ):
            return None
        if self._too_heavy < last.strength * 1.15:
            return None
        enough = (
            last.strength
            * self._ceiling
            * _OVERSHOOT
            / max(last.total_at(-1), last.totals[-1] / 2, 1e-9)
        )
        return min(enough, math.sqrt(last.strength * self._too_heavy))

    def _out_of_reach(self) -> Measurement:
        last = max(self._readings, key=lambda reading: reading.totals[-1])
        if last.totals[-1] > self._ceiling * _SLACK:
            return Measurement()
        headroom = self._too_heavy / last.strength if self._too_heavy < 2 * last.strength else 1.0
        bound = last.totals[-1] * headroom if self._cap else math.inf
        return Measurement(bound=bound, reading=last)


def _same_interruption(early: list[Reading], jitter: float) -> float | None:
    """The moment at which a deadline cut runs short at two different steps."""
    cut = [reading for reading in early if reading.interrupted]
    if len(cut) > 1 and cut[0].steps != cut[-1].steps:
        low, high = sorted((cut[0].totals[-1], cut[-1].totals[-1]))
        if high <= low * 1.02 + jitter:
            return roundest(low * 0.995 - min(jitter, low / 10), high)
    return None


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits in the range, which is what a person would have set."""
    low, high = sorted((low, high))
    for digits in range(-math.floor(math.log10(high)), 12):
        for candidate in (round((low + high) / 2, digits), round(high, digits)):
            if low <= candidate <= high * (1 + 1e-9):
                return candidate
    return high
