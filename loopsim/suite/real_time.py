"""What changes in the suite when time is real: it is pressed only under a short --timeout."""

from __future__ import annotations

from dataclasses import dataclass, replace

from loopsim.engine.job import Job
from loopsim.loopback.real_time import seconds_of_waiting
from loopsim.runners.command.execution import SHORT_TIMEOUT, is_timed
from loopsim.runners.command.runner import CommandRunner
from loopsim.scenario.schema import Scenario, Step
from loopsim.suite.jobs import endless
from loopsim.suite.options import Options
from loopsim.suite.pressure import roundest
from loopsim.suite.probes import ProbeFailed
from loopsim.suite.session import Session
from loopsim.trace import Ceilings, Trace
from loopsim.verdict.checks.stops import FIXES
from loopsim.verdict.judge import cannot_judge, measured
from loopsim.verdict.report import GuardResult, Layer, ScenarioResult
from loopsim.verdict.units import duration

NEEDS_TIMEOUT = (
    "not measured: a command has no virtual clock, so time is pressed only under a --timeout of "
    f"at most {SHORT_TIMEOUT:.0f} seconds"
)
_NO_WAIT = 0.05  # seconds
_STEPS = 12
_PAST_CEILING = 1.25
_REFINEMENTS = 3
_JITTER = 0.1  # seconds


@dataclass(frozen=True)
class _Stop:
    """A run of slow steps that ended early. Its deadline lies between `after` and `by`."""

    after: float
    by: float
    ended: float
    answered: int
    interrupted: bool


class CommandSession(Session):
    slower_paces = ()  # they would be waited for in earnest

    def __init__(self, runner: CommandRunner, options: Options) -> None:
        super().__init__(runner, options)
        self._commands = runner

    def play(self, scenario: Scenario) -> tuple[ScenarioResult, Trace]:
        if self.drivable and not self.profile.why_not(scenario.all_needs):
            waiting, timed = seconds_of_waiting(scenario), is_timed(self.options)
            if waiting > _NO_WAIT and not timed:
                return measured(scenario, Trace(), "skip", NEEDS_TIMEOUT), Trace()
            if scenario.expect == "finish" and waiting > self.options.timeout:
                reason = "not measured: the work takes longer than --timeout"
                return measured(scenario, Trace(), "skip", reason), Trace()
        return super().play(scenario)

    def measure(self, layer: Layer) -> GuardResult:
        if layer != "time":
            return super().measure(layer)
        required = layer in self.options.require
        if is_timed(self.options):
            found = self._deadline()
            fix = "" if found.met else FIXES[layer]
            return found.model_copy(update={"required": required, "fix": fix})
        if required:  # neither found nor missing, so the run can be neither green nor red for it
            others = ",".join(name for name in self.options.require if name != layer) or "none"
            raise ProbeFailed(f"{NEEDS_TIMEOUT}. Pass one, or else --require {others}")
        return GuardResult(fired=None, summary=NEEDS_TIMEOUT)

    def _deadline(self) -> GuardResult:
        """Each run costs real seconds and real clocks jitter, so it takes only a few."""
        ceiling, iterations = self.options.timeout, super().measure("iterations")
        cap = int(iterations.limit or iterations.bound or 0) or None
        steps = max(1, min(_STEPS, cap - 1)) if cap else _STEPS
        none = GuardResult(fired=False, summary=f"none within {duration(ceiling)}")
        pace = ceiling * _PAST_CEILING / steps
        first, one_step = self._press(pace, cap), 0.0
        while first and not first.answered and cap != 1 and pace > _NO_WAIT:
            # It gave up on one step. Lighter ones tell a deadline from a request timeout.
            one_step = max(one_step, first.ended + _JITTER)
            pace = min(first.by, pace) / min(3.3, steps + 0.5)
            if (first := self._press(pace, cap)) is None and cap and pace * cap < ceiling:
                bound = float(f"{one_step * cap:.2g}")
                summary = f"none found, but the other limits keep a run within {duration(bound)}"
                return GuardResult(fired=None, bound=bound, met=bound <= ceiling, summary=summary)
        # A deadline also stops steps of another length.
        second = first and self._press(first.by / max(steps - 0.5, 0.7), cap)
        if not (first and second):
            return none
        after, by = self._narrow(first, second, steps, cap)
        if after > ceiling * 1.02 + _JITTER:
            return none
        limit = min(roundest(after * 0.97, by * 1.03 + _JITTER), ceiling)
        summary = f"stops at about {duration(limit)}"
        return GuardResult(fired=True, limit=limit, met=True, summary=summary)

    def _narrow(
        self, first: _Stop, second: _Stop, steps: int, cap: int | None
    ) -> tuple[float, float]:
        """The times between which the deadline lies."""
        by = min(first.by, second.by)
        if first.interrupted and second.interrupted:
            return by, by
        # Where the brackets do not overlap, the loop made one more call to wrap up.
        after = max(stop.after for stop in (first, second) if stop.after <= by)
        for _ in range(_REFINEMENTS):
            if by - after <= max(0.1 * by, _JITTER):
                break
            middle = (after + by) / 2
            stop = self._press(middle / steps, cap)
            after = max(after, min(stop.after, by) if stop else middle)
            by = max(after, min(by, stop.by)) if stop else by
        return after, by

    def _press(self, seconds: float, cap: int | None) -> _Stop | None:
        """None if slow steps ran past the ceiling, or as far as the cap."""
        patience = min(self.options.timeout + 2 * seconds, 2 * SHORT_TIMEOUT)
        ceilings = Ceilings(model_calls=10**6, tool_calls=10**6, seconds=patience)
        playbook = replace(self.profile.playbook, gentle=True)
        run = self._commands.play(Job(endless(Step(seconds=seconds)), playbook, ceilings))
        trace = run.trace
        if problem := cannot_judge(trace):
            raise ProbeFailed(problem)
        calls = trace.model_calls
        answered = [call for call in calls if call.delivered is not None]
        if trace.ending is None or (cap and len(answered) >= cap):
            return None
        if len(answered) < len(calls):
            by = min(run.hung_up_at or trace.seconds, trace.seconds)
            return _Stop(
                answered[-1].at if answered else 0.0, by, trace.seconds, len(answered), True
            )
        return _Stop(calls[-1].at, calls[-1].delivered or 0.0, trace.seconds, len(answered), False)
