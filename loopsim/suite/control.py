"""The control run: it learns how to drive a loop, and how the loop ends when all goes well."""

from __future__ import annotations

from dataclasses import replace

from loopsim.engine.job import Job
from loopsim.errors import did_you_mean
from loopsim.model.playbook import Cues, Playbook
from loopsim.options import Options
from loopsim.scenario.schema import Step
from loopsim.suite import problems, steering
from loopsim.suite.idle_loops import idle_loop
from loopsim.suite.jobs import Runner, finite, run_in_order
from loopsim.suite.problems import CannotDrive
from loopsim.suite.profile import Profile
from loopsim.suite.tool_trials import ToolTrials
from loopsim.trace import Ceilings, Trace
from loopsim.verdict.case import reached_answer
from loopsim.verdict.checks.stops import exhausted_resource
from loopsim.verdict.locate import shown

OPENING_STEPS = 2
_TOOL_TRIAL_ROUNDS = 4
_FIRST_SPIN_SECONDS = 12.0  # nothing is yet known of how much work the target does between calls


class Control:
    def __init__(self, runner: Runner, options: Options) -> None:
        self._runner = runner
        self._options = options
        # A tight contract is for the scenarios. It must not keep us from learning the loop.
        usual, own = Ceilings(), options.ceilings
        self.ceilings = Ceilings(*map(max, vars(usual).values(), vars(own).values()))
        self.profile = Profile()
        self.endless: Trace | None = None  # the control run, if nothing ends it
        self._trials = ToolTrials(runner, self.profile, self.ceilings)

    def learn(self) -> None:
        """Fills in `profile`, or raises `CannotDrive`."""
        profile, runner, told = self.profile, self._runner, self._options.finish
        job = steering.finishing_job((), self.ceilings)
        first = runner.run(replace(job, report_loaded=True, spin_seconds=_FIRST_SPIN_SECONDS))
        profile.absorb(first)
        problems.require_model_call(first)
        runner.warm(first.loaded)
        if first.abort and first.abort.reason not in ("model-calls", "tokens", "time"):
            self.endless = first
            return
        finish, finished = steering.find_finish(runner, first, told, self.ceilings)
        profile.absorb(finished)
        profile.playbook = Playbook(finish)
        self._trials.require_workers(finished)
        if not steering.ended_well(finished) and (first.abort or exhausted_resource(first)):
            self.endless = first
            profile.playbook = Playbook(go_on=((),) if steering.repeats(first) else ())
            return
        problems.require_finished(finished, told_how=told is not None)
        profile.successes.append(finished)
        if self._options.continue_ != "":
            self._learn_ways_on(finished)
        self._learn_tools()
        self._note_what_was_left_out()

    def _learn_ways_on(self, finished: Trace) -> None:
        profile, told = self.profile, self._options.continue_
        finish = profile.playbook.finish
        found = steering.find_ways_on(self._runner, finish, finished, told, self.ceilings)
        ways = [way for way, _ in found]
        for _, trace in found:
            profile.absorb(trace)
        if told is not None and not ways:
            raise CannotDrive(f"--continue {told!r} did not send the loop round again", finished)
        if ways == [()] and _is_given_json(finish):
            ways = [(steering.MALFORMED,)]  # prose, where JSON is wanted, is no draft
        if not ways and not profile.has("tools"):
            retry = steering.find_retry(self._runner, finish, finished, self.ceilings)
            ways = [retry] if retry else []
        profile.playbook = replace(profile.playbook, go_on=tuple(ways))
        if not profile.has("loop") and (
            loop := idle_loop(self._runner, profile.playbook, finished)
        ):
            raise CannotDrive(
                f"no reply that was tried makes the loop at {shown(loop)} go round; pass "
                "--continue TEXT with one that does (and --fake-tool for each function that it "
                "makes the loop run), or --continue '' if none can",
                finished,
            )

    def _learn_tools(self) -> None:
        """Try each tool alone, then a few steps of work. That may bring new agents into view."""
        for _ in range(_TOOL_TRIAL_ROUNDS):
            self._trials.call()
            worked = self._work_then_finish()
            self._trials.require_workers(worked)
            if not self._trials.untried:
                break
        # A finished run may show that it met an error on the way. That is no sign of a stop.
        setbacks = [Step(do="error"), Step(result="error")][: 1 + self.profile.has("fake-tools")]
        bumpy = run_in_order(self._runner, (self._job(step, gentle=True) for step in setbacks))
        self.profile.successes += [worked, *filter(reached_answer, bumpy)]

    def _work_then_finish(self) -> Trace:
        """A finished run with as much work in it as the loop's own limits leave room for."""
        profile = self.profile
        for steps in range(OPENING_STEPS if profile.has("loop") else 0, -1, -1):
            work = [Step()] * steps
            jobs = (self._job(*work, gentle=gentle) for gentle in (True, False))
            gently, normally = run_in_order(self._runner, jobs)
            profile.absorb(gently)
            if worked := next(filter(reached_answer, (gently, normally)), None):
                break
            problems.require_unhindered(gently, profile.successes[0])
        limit = steps if steps < OPENING_STEPS else None
        gentle = not reached_answer(normally)
        profile.playbook = replace(profile.playbook, opening_limit=limit, gentle_opening=gentle)
        return worked or profile.successes[0]

    def _job(self, *steps: Step, gentle: bool) -> Job:
        playbook = replace(self.profile.playbook, gentle=gentle, gentle_opening=False)
        return Job(finite(*steps), playbook, self.ceilings)

    def _note_what_was_left_out(self) -> None:
        profile, options = self.profile, self._options
        for name in sorted(profile.tools):
            if why := self._trials.problem_of(name):
                profile.notes.append(f"the tool {name} is not called: {why}")
        for name in sorted({*options.real_tool, *options.tool_result} - profile.tools.keys()):
            hint = did_you_mean(name, profile.tools)
            profile.notes.append(f"no tool named {name!r} was declared in the control run.{hint}")


def _is_given_json(finish: Cues) -> bool:
    return any(cue.word is None and (cue.template or "").startswith(("{", "[")) for cue in finish)
