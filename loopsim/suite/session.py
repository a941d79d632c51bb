"""A target that the control run has learnt, ready to play scenarios and measure guards."""

from __future__ import annotations

import threading
from dataclasses import replace

from loopsim.engine.job import Job
from loopsim.errors import UsageError
from loopsim.messages import StopReason
from loopsim.model.cues import HANDOFF_NAME
from loopsim.model.playbook import Playbook
from loopsim.scenario.schema import EACH_ROUTE, Scenario, Step
from loopsim.suite.control import Control
from loopsim.suite.jobs import Runner, finite
from loopsim.suite.locate import place_of
from loopsim.suite.options import Options
from loopsim.suite.probes import ProbeFailed, Probes
from loopsim.suite.problems import ASK_FOR_FINISH, CannotDrive
from loopsim.trace import Trace
from loopsim.verdict.case import Case, Standard, fault_delivered
from loopsim.verdict.checks.finishes import finished
from loopsim.verdict.checks.stops import FIXES
from loopsim.verdict.judge import judge, measured
from loopsim.verdict.report import CONTROL_ID, GuardResult, Layer, ScenarioResult

_CONTROL = Scenario.model_construct(
    version=1,
    id=CONTROL_ID,
    title="every reply is an ordinary final answer",
    expect="finish",
    fix=f"bound the loop in code; if it waits for a particular reply, {ASK_FOR_FINISH}",
)
_WORST_FIRST = ("fail", "error", "pass", "skip")
_SIZE_KEYS = ("times", "seconds", "tool_seconds", "width", "size")


class Session:
    """Making one does the control run. `play` and `measure` may then be called from any thread."""

    slower_paces: tuple[float, ...] = (5.0, 30.0)  # seconds a step, to get past a rate limit

    def __init__(self, runner: Runner, options: Options) -> None:
        if options.cassette:
            raise UsageError("Only `loopsim run` on a Python target can follow a cassette.")
        self.runner = runner
        self.options = options
        control = Control(runner, options)
        self.profile = control.profile
        # Set where the control run failed or could not be judged.
        self.control: tuple[ScenarioResult, Trace] | None = None
        self.drivable = False
        try:
            control.learn()
        except CannotDrive as problem:
            self.control = measured(_CONTROL, problem.trace, "error", str(problem)), problem.trace
        else:
            trace = control.endless
            self.drivable = trace is None or bool(self.profile.playbook.go_on)
            if trace is not None:
                self.control = (
                    self._judged(Case(_CONTROL, trace, Standard(control.ceilings, False, ()))),
                    trace,
                )
        self.standard = Standard(
            options.ceilings, "progress" in options.require, self.profile.successes
        )
        self._probes = Probes(runner, self.profile, options.ceilings, self.slower_paces)
        self._iterations: GuardResult | None = None
        self._first_probe = threading.Lock()

    def play(self, scenario: Scenario) -> tuple[ScenarioResult, Trace]:
        if early := self._without_running(scenario):
            return early, Trace()
        playbook = self.profile.playbook
        if not any(step.route == EACH_ROUTE for step in (*scenario.opening, *scenario.cycle)):
            return self._play(scenario, playbook)
        played = [self._play(scenario, replace(playbook, go_on=(way,))) for way in playbook.go_on]
        return min(played, key=lambda pair: _WORST_FIRST.index(pair[0].verdict))

    def _play(self, scenario: Scenario, playbook: Playbook) -> tuple[ScenarioResult, Trace]:
        trace = self.runner.run(Job(scenario, playbook, self.options.ceilings))
        twin = None
        if scenario.expect == "finish":
            if not finished(trace, self.standard):
                twin = self.runner.run(Job(_twin_of(scenario), playbook, self.options.ceilings))
        else:
            for room in (1, 0):  # the loop's own limits may have ended it during the opening
                if trace.ending and not fault_delivered(scenario, trace):
                    shorter = replace(playbook, opening_limit=room, gentle_opening=True)
                    trace = self.runner.run(Job(scenario, shorter, self.options.ceilings))
        result = self._judged(Case(scenario, trace, self.standard, twin))
        if "delegate" in scenario.all_needs and result.verdict != "error":
            unproven = result.verdict == "pass" and self.profile.hidden_agents
            if unproven or not any(call.nested for call in trace.model_calls):
                result = self._no_sub_agent(scenario, trace)
        if "handoff" in scenario.all_needs and result.verdict == "pass" and len(trace.roles) < 2:
            result = measured(scenario, trace, "skip", "no other agent took over")
        return result, trace

    def measure(self, layer: Layer) -> GuardResult:
        """Raises `ProbeFailed` if a probe's run cannot be judged."""
        if not self.drivable:
            raise ProbeFailed("the control run did not get through")
        with self._first_probe:
            self._iterations = self._iterations or self._probes.iterations()
        result: GuardResult = (
            self._iterations if layer == "iterations" else getattr(self._probes, layer)()
        )
        fix = "" if result.met else FIXES[layer]
        if fix and (own_option := self.profile.fixes.get(layer)):
            fix += f" (in {self.profile.framework}: {own_option})"
        return result.model_copy(update={"required": layer in self.options.require, "fix": fix})

    def _without_running(self, scenario: Scenario) -> ScenarioResult | None:
        if not self.drivable:
            return measured(scenario, Trace(), "error", "the control run did not get through")
        if why_not := self.profile.why_not(scenario.all_needs):
            if "delegate" in scenario.all_needs:
                return self._no_sub_agent(scenario, Trace())
            if "handoff" in scenario.all_needs:
                for name, status in self.profile.tools.items():
                    if status.why and HANDOFF_NAME.match(name):
                        return measured(scenario, Trace(), "error", f"{name}: {status.why}")
            return measured(scenario, Trace(), "skip", why_not)
        if scenario.expect == "finish" and not self.profile.successes:
            return measured(
                scenario, Trace(), "error", f"no reply finishes the loop; {ASK_FOR_FINISH}"
            )
        return None

    def _no_sub_agent(self, scenario: Scenario, trace: Trace) -> ScenarioResult:
        if not (hidden := self.profile.hidden_agents):
            return measured(scenario, trace, "skip", "no tool runs a sub-agent")
        options = " ".join(f"--real-tool {name}" for name in hidden)
        reason = f"the fake of {', '.join(hidden)} hides a sub-agent; pass {options} to test it"
        return measured(scenario, trace, "error", reason)

    def _judged(self, case: Case) -> ScenarioResult:
        result = judge(case)
        for finding in result.findings:
            finding.where = place_of(finding.check, case.trace)
        return result


def _twin_of(scenario: Scenario) -> Scenario:
    """Ordinary progress of the same length, speed and size, which only a cap can stop."""
    steps = []
    for step in scenario.opening:
        fields = {key: getattr(step, key) for key in _SIZE_KEYS if key in step.model_fields_set}
        says = step.do == "say" and step.stop is not StopReason.PAUSE
        steps.append(Step(do="say" if says else "work", **fields))
    return finite(*steps)
