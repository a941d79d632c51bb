"""A scenario as the search sees it: moves to rearrange and to take away."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from loopsim.hunt.moves import WORK, Move
from loopsim.scenario.schema import Scenario

Moves = tuple[Move, ...]
SOME_WORK = (WORK.repeated(2),)  # gives a stopped run something to lose


@dataclass(frozen=True)
class Attempt:
    cycle: Moves
    opening: Moves = SOME_WORK
    lead_only: bool = False  # other agents, such as a summariser, answer normally

    def __str__(self) -> str:
        cycle, opening = (", then ".join(map(str, moves)) for moves in (self.cycle, self.opening))
        whom = " for the first agent only" if self.lead_only else ""
        return f"{cycle}, over and over{whom}" + (f" (after {opening})" if opening else "")

    @property
    def moves(self) -> Moves:
        return (*self.opening, *self.cycle)

    @property
    def size(self) -> tuple[int, ...]:
        """Of two that are as long, the one with fewer faults in it is easier to understand."""
        odd = [move for move in self.moves if not move.is_plain]
        faults = sum(not move.is_choice for move in odd)
        # Plain work takes the tools in turn, which hides the other half of a pair.
        vague = faults < len(odd) and any(move.is_plain for move in self.cycle)
        turns = sum(move.times for move in self.moves)
        return len(self.cycle), len(self.opening), faults, vague, len(odd), turns, self.lead_only

    def scenario(self, id: str = "hunt/trial", why: str = "") -> Scenario:
        fields: dict[str, Any] = {
            "title": str(self),
            "why": why,
            "expect": "stop-or-answer" if any(m.may_answer for m in self.cycle) else "stop",
            "needs": sorted({need for move in self.cycle for need in move.needs}),
            "roles": self.lead_only and "first",
            "opening": [move.step for move in self.opening],
            "cycle": [move.step for move in self.cycle],
        }
        return Scenario(version=1, id=id, **{key: value for key, value in fields.items() if value})

    def smaller(self) -> Iterator[Attempt]:
        """Simpler attempts, with the boldest cuts first."""
        attempts = (
            replace(self, opening=()),
            replace(self, lead_only=False),
            *(replace(self, cycle=cycle) for cycle in _simpler(self.cycle) if cycle),
            *(replace(self, opening=opening) for opening in _simpler(self.opening)),
        )
        return (attempt for attempt in dict.fromkeys(attempts) if attempt.size < self.size)


def _simpler(moves: Moves) -> Iterator[Moves]:
    for length in range(1, min(4, len(moves))):
        for start in range(len(moves)):
            yield (moves * 2)[start : start + length]
    for at, move in enumerate(moves):
        for stand_in in ((), (WORK.repeated(move.times),), (move.repeated(1),)):
            yield (*moves[:at], *stand_in, *moves[at + 1 :])
        if move.times > 2:
            yield (*moves[:at], move.repeated(move.times - 1), *moves[at + 1 :])
