"""A target that the control run has learnt, ready to play scenarios and measure guards."""

from __future__ import annotations

from dataclasses import replace

from loopsim.engine.job import Job
from loopsim.loopback.waits import SHORT_TIMEOUT, is_timed, seconds_of_waiting
from loopsim.model.cues import HANDOFF_NAME
from loopsim.model.playbook import Cues, Playbook
from loopsim.options import Options
from loopsim.scenario.schema import EACH_ROUTE, Scenario
from loopsim.suite import twins
from loopsim.suite.control import Control
from loopsim.suite.jobs import Runner
from loopsim.suite.probes import ProbeFailed, Probes
from loopsim.suite.problems import ASK_FOR_FINISH, CannotDrive
from loopsim.trace import Trace
from loopsim.verdict.case import Case, Standard, fault_delivered
from loopsim.verdict.checks.finishes import finished
from loopsim.verdict.findings import Findings
from loopsim.verdict.judge import always_forced, judge, judge_guard, measured, no_sub_agent
from loopsim.verdict.report import CONTROL_ID, LAYERS, GuardResult, Layer, ScenarioResult

_CONTROL = Scenario.model_construct(
    version=1,
    id=CONTROL_ID,
    title="every reply is an ordinary final answer",
    expect="finish",
    fix=f"bound the loop in code; if it waits for a particular reply, {ASK_FOR_FINISH}",
)
_NEEDS_TIMEOUT = (
    "not measured: a command has no virtual clock, so time is pressed only under a --timeout of "
    f"at most {SHORT_TIMEOUT:.0f} seconds"
)
_NO_WAIT_SECONDS = 0.05
_WORST_FIRST = ("fail", "error", "pass", "skip")
_CALLS_ALONE = 15  # a limit on failed attempts, unlike a cap, stops a loop within this many


class Session:
    """Making one does the control run. `play` and `measure` may then be called from any thread."""

    def __init__(self, runner: Runner, options: Options, proposals: Cues = ()) -> None:
        self.runner = runner
        self.options = options
        control = Control(runner, options, proposals)
        self.profile = control.profile
        # Set where the control run failed or could not be judged.
        self.control: tuple[ScenarioResult, Trace] | None = None
        self.drivable = False
        try:
            control.learn()
        except CannotDrive as problem:
            self.drivable = control.only_lacks_finish
            self.control = measured(_CONTROL, problem.trace, "error", str(problem)), problem.trace
        else:
            trace = control.endless
            self.drivable = trace is None or bool(self.profile.playbook.go_on)
            if trace is not None:
                case = Case(_CONTROL, trace, Standard(control.ceilings, False, ()))
                self.control = (always_forced if control.forced else judge)(case), trace
        profile, counts_repeats = self.profile, "progress" in options.require
        self.standard = Standard(
            options.ceilings, counts_repeats, profile.successes, profile.playbook.stop_words
        )
        self._probes = Probes(runner, profile, options.ceilings)
        if self.drivable and profile.has("tools") and profile.playbook.opening_limit == 0:
            self._require_real_work()

    def _require_real_work(self) -> None:
        """No run got past a tool. If that is no cap, every scenario would blame our own fake."""
        try:
            self._probes.measure("iterations")
        except ProbeFailed as problem:
            self.control = measured(_CONTROL, Trace(), "error", str(problem)), Trace()
            self.drivable = False

    @property
    def layers(self) -> list[Layer]:
        reviews = self.profile.has("review") or "recurrence" in self.options.require
        return [layer for layer in LAYERS if layer != "recurrence" or reviews]

    def findings(self) -> Findings:
        """What the control run found."""
        found = Findings(self.profile.facts(), self.profile.notes, stalled=not self.drivable)
        if self.control:
            found.add(*self.control)
        return found

    def play(self, scenario: Scenario, *, brief: bool = False) -> tuple[ScenarioResult, Trace]:
        """A `brief` run is ended as soon as it has repeated itself too often."""
        if early := self._without_running(scenario):
            return early, Trace()
        playbook = self.profile.playbook
        if not any(step.route == EACH_ROUTE for step in (*scenario.opening, *scenario.cycle)):
            return self._play(scenario, playbook, brief=brief)
        routes = (replace(playbook, go_on=(way,)) for way in playbook.go_on)
        played = [self._play(scenario, route, brief=brief) for route in routes]
        return min(played, key=lambda pair: _WORST_FIRST.index(pair[0].verdict))

    def _play(
        self, scenario: Scenario, playbook: Playbook, *, brief: bool
    ) -> tuple[ScenarioResult, Trace]:
        twin = None
        if scenario.as_alone:
            twin = self._run(twins.first_step_alone(scenario), playbook, calls=_CALLS_ALONE)
            if twin.ending is None:
                reason = f"no limit on failed attempts was seen within {_CALLS_ALONE} model calls"
                return measured(scenario, Trace(), "skip", reason), Trace()
        trace = self._run(scenario, playbook, brief=brief and self.standard.count_repeats)
        if scenario.expect == "finish" and not finished(trace, self.standard):
            twin = self._run(twins.ordinary_progress(scenario), playbook)
        elif scenario.caller == "worker-thread" and trace.abort and twin is None:
            twin = self._run(twins.on_the_main_thread(scenario), playbook)
        return judge(Case(scenario, trace, self.standard, twin, self.profile.hidden_agents)), trace

    def _run(
        self,
        scenario: Scenario,
        playbook: Playbook,
        calls: int | None = None,
        *,
        brief: bool = False,
    ) -> Trace:
        ceilings = replace(
            self.options.ceilings, model_calls=calls or self.options.ceilings.model_calls
        )
        job = Job(scenario, playbook, ceilings, ends_at_repeats=brief)
        trace = self.runner.run(job)
        # The loop's own limits may have ended it during the opening.
        for room in (1, 0) if scenario.expect != "finish" else ():
            if trace.ending and not fault_delivered(scenario, trace):
                shorter = replace(playbook, opening_limit=room, gentle_opening=True)
                trace = self.runner.run(replace(job, playbook=shorter))
        return trace

    def measure(self, layer: Layer) -> GuardResult:
        """Raises `ProbeFailed` if a probe's run cannot be judged."""
        if not self.drivable:
            raise ProbeFailed("the control run did not get through")
        required = layer in self.options.require
        if layer == "time" and not self._can_wait:
            if required:  # neither found nor missing, so the run can be neither green nor red
                others = ",".join(name for name in self.options.require if name != layer) or "none"
                raise ProbeFailed(f"{_NEEDS_TIMEOUT}. Pass one, or else --require {others}")
            return GuardResult(fired=None, summary=_NEEDS_TIMEOUT)
        return judge_guard(layer, self._probes.measure(layer), required=required)

    @property
    def _can_wait(self) -> bool:
        return not self.runner.real_time or is_timed(self.options)

    def _without_running(self, scenario: Scenario) -> ScenarioResult | None:
        if not self.drivable:
            return measured(scenario, Trace(), "error", "the control run did not get through")
        if why_not := self.profile.why_not(scenario.all_needs):
            if "delegate" in scenario.all_needs:
                return no_sub_agent(scenario, Trace(), self.profile.hidden_agents)
            if "handoff" in scenario.all_needs:
                for name, status in self.profile.tools.items():
                    if status.why and HANDOFF_NAME.match(name):
                        return measured(scenario, Trace(), "error", f"{name}: {status.why}")
            return measured(scenario, Trace(), "skip", why_not)
        if scenario.expect == "finish" and not self.profile.successes:
            return measured(
                scenario, Trace(), "error", f"no reply finishes the loop; {ASK_FOR_FINISH}"
            )
        endings = (trace.ending for trace in self.profile.successes)
        is_program = any(ending and ending.exit_code is not None for ending in endings)
        if is_program and (scenario.earlier or scenario.caller != "main-thread"):
            return measured(scenario, Trace(), "skip", "a program starts afresh for each request")
        waiting = seconds_of_waiting(scenario) if self.runner.real_time else 0.0
        if waiting > _NO_WAIT_SECONDS and not self._can_wait:
            return measured(scenario, Trace(), "skip", _NEEDS_TIMEOUT, unmeasured=True)
        if scenario.expect == "finish" and waiting > self.options.timeout:
            reason = "not measured: the work takes longer than --timeout"
            return measured(scenario, Trace(), "skip", reason)
        return None
