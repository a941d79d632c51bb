"""What changes in the suite when time is real: it is pressed only under a short --timeout."""

from __future__ import annotations

from dataclasses import dataclass, replace

from loopsim.sandbox.settings import Job
from loopsim.scenario.schema import Scenario, Step
from loopsim.server.lab import CommandLab
from loopsim.server.run import SHORT_TIMEOUT, is_timed
from loopsim.server.stage import seconds_of_waiting
from loopsim.suite.lab import endless
from loopsim.suite.options import Options
from loopsim.suite.pressure import roundest
from loopsim.suite.probes import ProbeFailed
from loopsim.suite.session import Session
from loopsim.trace import Ceilings, Trace
from loopsim.verdict.judge import cannot_judge, measured
from loopsim.verdict.report import GuardResult, Layer, ScenarioResult
from loopsim.verdict.stops import FIXES
from loopsim.verdict.units import duration

NEEDS_TIMEOUT = (
    "not measured: a command has no virtual clock, so time is pressed only under a --timeout of "
    f"at most {SHORT_TIMEOUT:.0f} seconds"
)
_NO_WAIT = 0.05  # seconds
_STEPS = 12
_PAST_CEILING = 1.25
_JITTER = 0.15  # seconds


@dataclass(frozen=True)
class _Stop:
    """A run of slow steps that ended early. Its deadline lies between `after` and `by`."""

    after: float
    by: float
    answered: int
    interrupted: bool


class CommandSession(Session):
    def __init__(self, lab: CommandLab, options: Options) -> None:
        super().__init__(lab, options)
        self._commands = lab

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
        """Each run costs real seconds and real clocks jitter, so it takes a few and no search."""
        ceiling, iterations = self.options.timeout, super().measure("iterations")
        cap = int(iterations.limit or iterations.bound or 0) or None
        steps = max(1, min(_STEPS, (cap or _STEPS + 1) - 1))
        none = GuardResult(fired=False, summary=f"none within {duration(ceiling)}")
        pace = ceiling * _PAST_CEILING / steps
        first = self._press(pace, cap)
        while first and first.interrupted and not first.answered and steps > 1:
            # It gave up on one step. Lighter ones tell a deadline from a request timeout.
            pace = min(first.by, pace) / 3.3
            if (first := self._press(pace, cap)) is None and cap and pace * cap < ceiling:
                summary = "none found: each step is limited, and so is their number"
                bound = float(f"{3.3 * pace * cap:.2g}")
                return GuardResult(fired=None, bound=bound, met=bound <= ceiling, summary=summary)
        if first is None:
            return none
        # A deadline stops steps of another length at the same time.
        second = self._press(first.by / min(2 * _STEPS + 0.5, max(steps - 0.5, 0.7)), cap)
        if second is None and first.answered > 1:
            second = self._press(pace * 1.6, cap)
        if second is None:
            return none
        after, by = max(first.after, second.after), min(first.by, second.by)
        if after > by * 1.1 + _JITTER or after > ceiling * 1.02:
            return none
        if first.interrupted and second.interrupted:
            after = by
        limit = min(roundest(min(after, by) * 0.97, by * 1.03 + _JITTER), ceiling)
        summary = f"stops at about {duration(limit)}"
        return GuardResult(fired=True, limit=limit, met=True, summary=summary)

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
            return _Stop(answered[-1].at if answered else 0.0, by, len(answered), True)
        # The loop may have made one more call, to wrap up.
        return _Stop(calls[-1].at, calls[-1].delivered or 0.0, len(answered), False)
