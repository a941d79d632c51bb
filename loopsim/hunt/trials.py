"""Plays attempts, and keeps what they showed. Nothing kept depends on the order of the runs."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from loopsim.contract import ToolKind
from loopsim.hunt.attempt import Attempt
from loopsim.hunt.moves import Goal
from loopsim.model.cues import FINISHING_NAME
from loopsim.suite.session import Session
from loopsim.trace import Trace
from loopsim.verdict.case import fault_delivered
from loopsim.verdict.checks.stops import overrun
from loopsim.verdict.judge import cannot_judge
from loopsim.verdict.report import Finding, ScenarioResult

Kind = tuple[str, str]  # a finding's check and summary
_ABOUT_A_FORCED_STOP = ("partial-output", "honest-stop")
_CALLS_PER_RUN = 30  # this many take about as long as starting a run does
_COST_OF_A_WATCHDOG = 40  # a spin or a block is real seconds


class Halted(BaseException):
    """The search is over. It is no Exception, which Hypothesis would take for a failed test."""


@dataclass(frozen=True)
class Trial:
    attempt: Attempt
    result: ScenarioResult
    findings: dict[Kind, Finding]
    cost: float  # in short runs
    went_on: bool  # the loop came back for more after the cycle had begun
    overran: Goal | None  # what it used too much of
    problem: str  # why the run could not be judged

    def used(self, goal: Goal) -> float:
        result = self.result
        amounts = {"calls": result.model_calls, "tokens": result.tokens}
        return amounts.get(goal, result.virtual_seconds)


class Trials:
    """`play` may be called from any thread."""

    def __init__(self, session: Session, on_trial: Callable[[Trial], None]) -> None:
        self.session = session
        self.halt = threading.Event()
        self._on_trial = on_trial
        self._played: dict[Attempt, Trial] = {}

    def play(self, attempt: Attempt) -> Trial:
        if self.halt.is_set():
            raise Halted
        if attempt not in self._played:
            self._played[attempt] = self._trial(attempt)
            self._on_trial(self._played[attempt])
        return self._played[attempt]

    @property
    def all(self) -> list[Trial]:
        """The smallest attempts first."""
        return sorted(self._played.copy().values(), key=lambda t: (t.attempt.size, str(t.attempt)))

    def smallest(self) -> dict[Kind, Trial]:
        return {kind: trial for trial in reversed(self.all) for kind in trial.findings}

    def _trial(self, attempt: Attempt) -> Trial:
        scenario = attempt.scenario()
        result, trace = self.session.play(scenario)
        unfair = set(_ABOUT_A_FORCED_STOP if self._may_have_finished(attempt, trace) else ())
        if not all(move.is_plain for move in attempt.opening):
            unfair.add("partial-output")  # what a faulty step leaves behind need not be work
        # An attempt that the loop leaves before its fault is no use, but it is not an error.
        left_early = trace.ending and not (cannot_judge(trace) or fault_delivered(scenario, trace))
        asked = Counter(call.role for call in trace.model_calls if call.phase == "cycle")
        return Trial(
            attempt,
            result,
            {
                (each.check, each.summary): each
                for each in result.findings
                if each.check not in unfair
            },
            effort_of(trace),
            went_on=result.verdict in ("pass", "fail") and max(asked.values(), default=0) > 1,
            overran=self._overran(trace),
            problem=result.reason if result.verdict == "error" and not left_early else "",
        )

    def _overran(self, trace: Trace) -> Goal | None:
        failure = overrun(trace, self.session.standard.ceilings)
        if failure is None or cannot_judge(trace):
            return None
        if trace.abort and trace.abort.reason == "tool-calls":
            return None  # one wide reply does that, and says nothing about the count of turns
        goals: dict[str, Goal] = {"iterations": "calls", "tokens": "tokens", "time": "time"}
        return goals[failure[1]]

    def _may_have_finished(self, attempt: Attempt, trace: Trace) -> bool:
        """Whether the last reply could be an answer, or a choice that rightly ends the loop.

        Only a cycle of one fault is sure to hold no such reply, whichever agent plays it.
        """
        last = trace.model_calls[-1] if trace.model_calls else None
        if last is None or last.failure or not trace.reached_loop(last):
            return False
        if any(move.is_choice for move in attempt.moves):
            return True
        tools = self.session.profile.tools
        works = any(
            not FINISHING_NAME.fullmatch(name)
            and not (name in tools and tools[name].kind is ToolKind.OUTPUT)
            for name in last.tools
        )
        return not works and (len(attempt.cycle) > 1 or last.phase != "cycle")


def effort_of(trace: Trace) -> float:
    if trace.abort and trace.abort.reason in ("spin", "memory", "blocked"):
        return _COST_OF_A_WATCHDOG
    ran = trace.ending or trace.abort
    return 1 + len(trace.model_calls) / _CALLS_PER_RUN if ran else 0
