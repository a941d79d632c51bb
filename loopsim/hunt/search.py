"""The search: each move alone, then in pairs, then mixed by Hypothesis; and the shrinking.

A run costs a process, so a hunt has only a few hundred. Most moves end a guarded loop at once, and
would spoil any mix that held them; trying each alone first leaves only those that the loop lives
through. Budget is checked between fixed batches, and each climb has a share of its own, so the
number of cores changes nothing but the speed.
"""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from itertools import combinations, count, islice

from loopsim.hunt import mixing
from loopsim.hunt.attempt import Attempt
from loopsim.hunt.moves import FAULTS, GOALS, OVERFLOW, WORK, Goal, Move, routes_of, tools_of
from loopsim.hunt.trials import Halted, Kind, Trial, Trials, effort_of
from loopsim.scenario.schema import Step
from loopsim.suite.choices import MOST_CHOICES, in_turns
from loopsim.suite.jobs import finite

_BATCH = 12
_SHARE_FOR_MIXING = 0.25  # of the budget, at least
_CLIMBS: tuple[Goal, ...] = ("calls", "calls", "tokens", "time")
_SHRINK_RUNS = 60  # for each finding, on top of the budget


class Search:
    def __init__(self, trials: Trials, pool: Executor, budget: int) -> None:
        self._trials = trials
        self._session = trials.session
        self._pool = pool
        self._budget = budget
        self._spent = 0.0
        self._survived: dict[Move, Trial] = {}
        self.shrunk: set[tuple[Kind, Attempt]] = set()

    def run(self) -> None:
        singles = [Attempt((move,)) for move in (*FAULTS, *self._choices())]
        for trial in self._sweep(singles, self._budget):
            if trial.went_on:
                self._survived[trial.attempt.cycle[0]] = trial
        self._shrink_all()
        self._sweep(self._pairs(), self._budget * (1 - _SHARE_FOR_MIXING))
        self._shrink_all()
        goals = [goal for goal in _CLIMBS if self._is_open(goal)]
        share = (self._budget - self._spent) / max(1, len(goals))
        # Hypothesis seeds and restores `random` for each example, which goes awry across threads.
        state = random.getstate()
        try:
            list(self._pool.map(partial(self._climb, share), count(), goals))
        finally:
            random.setstate(state)
        self._shrink_all()

    def _sweep(self, attempts: Iterable[Attempt], limit: float) -> list[Trial]:
        done: list[Trial] = []
        waiting = iter(attempts)
        while batch := list(islice(waiting, max(0, min(_BATCH, round(limit - self._spent))))):
            done += self._pool.map(self._trials.play, batch)
            self._spent += sum(trial.cost for trial in done[-len(batch) :])
        return done

    def _choices(self) -> list[Move]:
        profile = self._session.profile
        tools = dict(islice(tools_of(profile).items(), MOST_CHOICES))
        untried = [name for name in tools if name not in {n for _, n in profile.workers()}]
        for name, (holds, cost) in zip(untried, self._pool.map(self._try, untried), strict=True):
            self._spent += cost
            if not holds:
                del tools[name]
        calls = in_turns(*tools.values())
        return in_turns(routes_of(profile), calls)[:MOST_CHOICES]

    def _try(self, tool: str) -> tuple[bool, float]:
        """One call, as the control run gives its own tools, before any is made a hundred times."""
        result, trace = self._session.play(finite(Step(tool=tool)))
        ran = any(run.name == tool for run in trace.tool_runs)
        return ran and result.verdict == "pass", effort_of(trace)

    def _is_open(self, goal: Goal) -> bool:
        """Whether there is still a runaway of this sort to look for, and the means to."""
        found = any(trial.overran == goal for trial in self._trials.all)
        return not found and bool(self._light(goal) and (goal == "calls" or self._loads(goal)))

    def _light(self, goal: Goal) -> list[Move]:
        """The quick, small moves that the loop lives through."""
        moves = [move for move in self._survived if move.goal == "calls"]
        # Identical steps that are minutes apart are a healthy poll.
        return [move for move in moves if goal != "time" or not move.step.same]

    def _loads(self, goal: Goal) -> list[Move]:
        """The slowest or heaviest work that the loop lives through, the most extreme first."""
        loads = [m for m in self._survived if m.goal == goal != "calls" and m.step.do == "work"]
        trials = self._survived
        return sorted(loads, key=lambda m: -trials[m].used(goal) / trials[m].used("calls"))[:2]

    def _pairs(self) -> Iterator[Attempt]:
        """Whatever resets or refunds a count shows when it takes turns with what is counted."""
        yield Attempt((OVERFLOW,), lead_only=True)
        yield Attempt((OVERFLOW, WORK), lead_only=True)
        for goal in GOALS:
            if not self._is_open(goal):
                continue
            partner = WORK if goal == "calls" else self._loads(goal)[0]
            moves = [move for move in self._light(goal) if move != WORK]
            pairs = [(move, partner) for move in moves]
            if goal == "calls":
                choices = [move for move in moves if move.is_choice]
                pairs += islice(combinations(choices, 2), MOST_CHOICES)
                pairs += combinations([move for move in moves if move.step.same], 2)
                pairs += [(move, move) for move in moves if move.step.same][:1]
            yield from map(Attempt, pairs)

    def _climb(self, allowance: float, number: int, goal: Goal) -> None:
        seen: set[Attempt] = set()

        def score(attempt: Attempt) -> float:
            nonlocal allowance
            if allowance < 1:
                raise Halted
            trial = self._trials.play(attempt)
            allowance -= 0 if attempt in seen else trial.cost
            seen.add(attempt)
            if trial.overran == goal:
                raise Halted
            return trial.used(goal)

        agents = len(self._session.profile.roles)
        strategy = mixing.attempts(self._light(goal), self._loads(goal), agents)
        with suppress(Halted):
            while True:
                before = allowance
                seed = f"{self._session.options.seed}/{number}/{len(seen)}"
                mixing.climb(strategy, score, seed, examples=max(10, round(allowance / 2)))
                if allowance == before:
                    return  # nothing new can be made of so few moves

    def _shrink_all(self) -> None:
        """Shrinking one finding can turn up another."""
        while waiting := {
            kind: trial.attempt
            for kind, trial in self._trials.smallest().items()
            if (kind, trial.attempt) not in self.shrunk
        }:
            attempts = self._pool.map(self._shrink, waiting, waiting.values())
            self.shrunk.update(zip(waiting, attempts, strict=True))

    def _shrink(self, kind: Kind, attempt: Attempt) -> Attempt:
        candidates = attempt.smaller()
        for _ in range(_SHRINK_RUNS):
            if (candidate := next(candidates, None)) is None:
                break
            if kind in self._trials.play(candidate).findings:
                attempt, candidates = candidate, candidate.smaller()
        return attempt
