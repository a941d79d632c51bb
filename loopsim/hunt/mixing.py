"""Hypothesis mixes moves into attempts, and climbs toward those that use the most."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st

from loopsim.hunt.attempt import SOME_WORK, Attempt
from loopsim.hunt.moves import WORK, Move

T = TypeVar("T")


def _pick(draw: st.DrawFn, options: Sequence[T]) -> T:
    """By coin flips. For integers, Hypothesis also draws on constants in whatever modules are
    loaded, and caches them in the current folder: one seed would give different hunts."""
    while len(options) > 1:
        options = options[1::2] if draw(st.booleans()) else options[::2]
    return options[0]


@st.composite
def attempts(draw: st.DrawFn, moves: Sequence[Move], loads: Sequence[Move], agents: int) -> Attempt:
    """`loads` are the slow or heavy steps, of which each cycle gets one."""
    cycle = []
    for _ in range(_pick(draw, (1, 2, 2, 3) if loads else (2, 2, 3, 4))):
        cycle.append(_pick(draw, moves).repeated(_pick(draw, (1, 1, 1, 1, 1, 2, 2, 3))))
        if _pick(draw, (False, False, False, True) if loads else (False, True)):
            cycle.append(WORK)
    if loads:
        cycle.append(_pick(draw, loads))
    opening = [_pick(draw, moves) for _ in range(_pick(draw, (0, 0, 1, 2)))]
    lead_only = agents > 1 and _pick(draw, (False, False, False, True))
    return Attempt(tuple(cycle), (*SOME_WORK, *opening), lead_only)


def climb(
    strategy: st.SearchStrategy[Attempt],
    score: Callable[[Attempt], float],
    seed: str,
    examples: int,
) -> None:
    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),  # the user's own profile must not steer this
        max_examples=examples,
        phases=(Phase.generate, Phase.target),
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def visit(attempt: Attempt) -> None:
        hypothesis.target(score(attempt))

    visit()
