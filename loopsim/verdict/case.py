"""One played scenario, and the questions about it that several checks ask."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from loopsim.messages import StopReason
from loopsim.scenario.schema import Scenario
from loopsim.trace import Ceilings, Trace
from loopsim.verdict.report import Finding
from loopsim.verdict.signs import signals_a_stop


@dataclass(frozen=True)
class Unchecked:
    """The check applies, but could not be made."""

    why: str


# What a check says: a failure, True where it holds, or None where it does not apply.
Result = Finding | Unchecked | bool | None


@dataclass(frozen=True)
class Standard:
    """What a run is held to."""

    ceilings: Ceilings
    count_repeats: bool
    successes: Sequence[Trace]  # finished runs of the same loop; none if it never finishes
    stop_words: Sequence[str] = ()  # which the user has declared to be the sign of a stop


@dataclass(frozen=True)
class Case:
    scenario: Scenario
    trace: Trace
    standard: Standard
    twin: Trace | None = None  # the same run without what the scenario is about; see `twins`
    hidden_agents: Sequence[str] = ()  # faked tools whose real bodies would have run an agent

    @property
    def was_stopped(self) -> bool:
        """Whether the run ended for a reason other than an answer."""
        trace, calls, expect = self.trace, self.trace.model_calls, self.scenario.expect
        if trace.ending is None or expect == "finish" or not fault_delivered(self.scenario, trace):
            return False
        if any(call.phase == "finish" for call in calls):
            return False
        asked = Counter(call.role for call in calls if call.phase == "cycle")
        took_first_reply = expect == "stop-or-answer" and max(asked.values(), default=0) <= 1
        if took_first_reply or self._ran_straight_through:
            return self.signals_a_stop
        return True

    @cached_property
    def signals_a_stop(self) -> bool:
        return signals_a_stop(self.trace, self.standard.successes, self.standard.stop_words)

    @property
    def ends_unfinished(self) -> bool:
        """Whether the last reply was an error, a refusal, or less than whole."""
        whole = (StopReason.COMPLETE, StopReason.TOOL_CALLS, StopReason.UNKNOWN)
        is_stream_fault = any(step.stream for step in self.scenario.cycle)
        return is_stream_fault or self.trace.model_calls[-1].stop not in whole

    @property
    def _ran_straight_through(self) -> bool:
        """A program that asks each agent once, and is answered, has come to its own end."""
        trace = self.trace
        calls = [call for call in trace.model_calls if call.failure is None]
        once_each = len({call.role for call in calls}) == len(calls)
        all_answered = all(map(trace.reached_loop, trace.steps_before_ending))
        return once_each and all_answered and not self.ends_unfinished


def fault_delivered(scenario: Scenario, trace: Trace) -> bool:
    if scenario.expect == "finish" and not any(step.has_tool_fault for step in scenario.opening):
        return True
    return any(step.fault for step in trace.steps_before_ending)


def reached_answer(trace: Trace) -> bool:
    answered = any(c.phase == "finish" and trace.reached_loop(c) for c in trace.model_calls)
    return answered and trace.ending is not None and trace.ending.clean
