"""The control run: it learns how to drive a loop, and how the loop ends when all goes well."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from loopsim.contract import Faking
from loopsim.engine.job import Job
from loopsim.errors import did_you_mean
from loopsim.messages import StopReason
from loopsim.model.cues import sounds_final
from loopsim.model.playbook import Cue, Cues
from loopsim.options import Options
from loopsim.scenario.schema import Step
from loopsim.suite import problems, steering
from loopsim.suite.jobs import Runner, endless, finite, run_in_order
from loopsim.suite.learning.explorer import Discoveries, Explorer
from loopsim.suite.learning.sight import is_installed, sights_of, source_of
from loopsim.suite.learning.unreached import has_fixed_rounds, unreached
from loopsim.suite.learning.watching import WatchingRunner
from loopsim.suite.problems import CannotDrive
from loopsim.suite.profile import Profile
from loopsim.suite.steering import Steering, ended_well, repeats
from loopsim.suite.tool_trials import ToolTrials
from loopsim.trace import Ceilings, Frame, Trace
from loopsim.verdict.case import reached_answer
from loopsim.verdict.checks.stops import exhausted_resource
from loopsim.verdict.judge import cannot_judge

OPENING_STEPS = 2
_TOOL_TRIAL_ROUNDS = 4
_FIRST_SPIN_SECONDS = 12.0  # nothing is yet known of how much work the target does between calls
_TRIAL_LIST = 3
_OTHER_WAYS = 4
_TRIAL_CALLS = 12
_DOES_NOT_GO_ON = "did not send the loop round again"
# Scenarios play these, so a branch that one of them takes is not unknown.
_SETBACKS: tuple[dict[str, object], ...] = (
    {"do": "say", "form": "empty"},
    {"do": "error"},
    {},
    {"same": True},
    {"do": "say", "stop": StopReason.CUT_OFF},
    {"do": "say", "stop": StopReason.PAUSE},
    {"do": "say", "form": "invalid"},
    {"do": "error", "error": "rate-limit"},
    {"result": "error"},
)


class Control:
    """What a saved playbook leaves out is learnt. All of it is confirmed in the same way."""

    def __init__(self, runner: Runner, options: Options, proposals: Cues = ()) -> None:
        """`proposals` are replies to try before any other, such as those of a cassette."""
        self._proposals = proposals
        self._runner = runner
        self._watching = WatchingRunner(runner)
        self._options = options
        # A tight contract is for the scenarios. It must not keep us from learning the loop.
        usual, own = Ceilings(), options.ceilings
        self.ceilings = Ceilings(*map(max, vars(usual).values(), vars(own).values()))
        self.profile = Profile()
        self.endless: Trace | None = None  # the control run, if nothing ends it
        self.forced = False  # that is because every request forces a tool call
        self.only_lacks_finish = False  # `learn` has raised, but the loop can be sent round
        self._seeks_finish = self._seeks_ways = True
        if options.playbook:
            from loopsim.model.playbook_file import load_playbook

            saved = load_playbook(options.playbook)
            self.profile.playbook = saved.playbook()
            self._seeks_finish = saved.finish is None or options.finish is not None
            self._seeks_ways = saved.go_on is None or options.continue_ is not None
        self._problems = problems.Problems()
        self._trials = ToolTrials(runner, self.profile, self.ceilings)

    def learn(self) -> None:
        """Fills in `profile`, or raises `CannotDrive`."""
        profile, noting = self.profile, self._problems.noting
        if self._seeks_finish:
            self._change(finish=())
        job = replace(self._job(gentle=True), spin_seconds=_FIRST_SPIN_SECONDS, report_loaded=True)
        first = self._watching.run(job, unsure=True)
        problems.require_model_call(first)
        self._runner.warm(first.loaded)
        if first.abort and first.abort.reason not in ("model-calls", "tokens", "time"):
            profile.absorb(first)
            self.endless = first
            return
        if self._seeks_finish and not steering.has_finished(first):
            self._let_ending_tools_run(first)
        search = self._explore(first)
        if (finished := self._learn_finish(search, first)) is None:
            return
        if self._options.continue_ == "":
            self._change(go_on=())
        else:
            with noting():
                self._learn_ways_on(search, finished)
        with noting():
            self._learn_tools()
        self._problems.raise_any()
        self._note_what_was_left_out()
        if self._seeks_ways:
            self._learn_lists(finished)
        if self._options.continue_ != "":
            self._require_every_branch(finished)

    def _change(self, **parts: Any) -> None:
        self.profile.playbook = replace(self.profile.playbook, **parts)

    def _let_ending_tools_run(self, first: Trace) -> None:
        """It may be a tool's own code that ends the loop, and then its fake would not."""
        for role in first.roles.values():
            for name in (n for n, status in role.tools.items() if status.may_run):
                if not sounds_final(cue := Cue(tool=name)):
                    continue
                faked = replace(self.profile.playbook, finish=(cue,), gentle=True)
                own = replace(faked, tools={name: Faking("nowhere"), **faked.tools})
                ceilings = replace(self.ceilings, model_calls=_TRIAL_CALLS)
                runs = (self._runner.run(Job(finite(), each, ceilings)) for each in (faked, own))
                if not steering.has_finished(next(runs)) and steering.has_finished(next(runs)):
                    self._change(tools=own.tools, avoid=own.avoid | {name})

    def _explore(self, first: Trace) -> Steering:
        found, known = Discoveries(), self.profile.playbook.calls
        if self._seeks_finish or self._seeks_ways:
            explorer = Explorer(self._watching, self.ceilings, self._options.task)
            found = explorer.explore(first, self._proposals)
        found.calls = [c for c in found.calls if all(c.name != other.name for other in known)]
        calls = (*known, *found.calls)
        self._change(calls=calls, reads_dialects=not calls)
        self._change(plans_first=found.plans_first or self.profile.playbook.plans_first)
        return Steering(self._watching, self.profile.playbook, found, self.ceilings)

    def _learn_finish(self, search: Steering, first: Trace) -> Trace | None:
        """A finished run, or None where it is the loop's fault that there is none."""
        profile, told, noting = self.profile, self._options.finish, self._problems.noting
        finished = first = search.run(profile.playbook.finish) if search.found.calls else first
        is_fixed = told is None and ended_well(first) and has_fixed_rounds(sights_of(first))
        is_fixed &= not any(role.tools for role in first.roles.values())
        if self._seeks_finish:
            finish, finished = ((), first) if is_fixed else search.find_finish(first, told)
            self._change(finish=finish)
        for trace in (first, finished):
            profile.absorb(trace)
        if self._seeks_finish and self._never_ends(first, finished):
            return None
        with noting():
            is_sure = told is not None or is_fixed or not self._seeks_finish
            problems.require_finished(finished, told_how=is_sure)
            profile.successes.append(finished)
        with noting():
            self._trials.require_workers(finished)
        if not profile.successes:
            self._learn_without_finish(search, first)
        self._problems.raise_any()
        return finished

    def _learn_without_finish(self, search: Steering, first: Trace) -> None:
        """Its guards can still be measured, if every way round is known."""
        is_seen = self._seeks_finish and any(sight.stack for sight in sights_of(first))
        if is_seen and repeats(first) > 1 and first.ending and not cannot_judge(first):
            with self._problems.noting():
                ways = ((), *((cue,) for cue in search.found.others[:_OTHER_WAYS]))
                self._change(finish=(), go_on=ways, opening_limit=1, gentle_opening=True)
                self._trials.call()
                self._trials.require_workers(first)
                self._require_every_branch(first)
                self.only_lacks_finish = True

    def _never_ends(self, first: Trace, best: Trace) -> bool:
        """Whether it is the loop's fault that no reply finishes it."""
        self.forced = repeats(best) > 1 and self._is_only_forced(first)
        runs_away = not ended_well(best) and (first.abort or exhausted_resource(first))
        if self.forced or runs_away:
            self._trials.require_workers(first)
            self.endless = first
            go_on = ((),) if repeats(first) and not self.forced else ()
            self._change(finish=(), go_on=go_on)
        return self.endless is not None

    def _is_only_forced(self, first: Trace) -> bool:
        """Whether it would take an answer in text, which its own requests never let it have."""
        if not all(call.tools for call in first.model_calls):
            return False
        answer = Step(do="finish", text="An answer, though a tool call was asked for.")
        playbook = replace(self.profile.playbook, finish=(steering.MALFORMED,), gentle=True)
        trace = self._runner.run(Job(finite(answer), playbook, self.ceilings))
        return ended_well(trace) and not repeats(trace)

    def _learn_ways_on(self, search: Steering, finished: Trace) -> None:
        if not self._seeks_ways:
            for way, trace in search.confirm_ways(self.profile.playbook, finished):
                if trace is None:
                    said = " and ".join(map(str, way)) or "a usual reply"
                    raise CannotDrive(f"in the playbook, {said} {_DOES_NOT_GO_ON}", finished)
                self.profile.absorb(trace)
            return
        self._seek_ways_on(search, finished, thorough=False)
        if search.found.explored and self._unreached():
            self._seek_ways_on(search, finished, thorough=True)

    def _seek_ways_on(self, search: Steering, finished: Trace, *, thorough: bool) -> None:
        profile, told = self.profile, self._options.continue_
        finish = profile.playbook.finish
        found = search.find_ways_on(finish, finished, told, thorough=thorough)
        if told is not None and not found:
            raise CannotDrive(f"--continue {told!r} {_DOES_NOT_GO_ON}", finished)
        if not found and not profile.has("tools"):
            found = search.find_retry(finish, finished)
        for _, trace in found:
            profile.absorb(trace)
        ways = [way for way, _ in found]
        if ways == [()] and _is_given_json(finish):
            ways = [(steering.MALFORMED,)]  # prose, where JSON is wanted, is no draft
        self._change(go_on=tuple(ways))

    def _learn_lists(self, finished: Trace) -> None:
        """A plan is a list in a reply whose length decides how many calls follow."""
        if len(finished.model_calls) > 1:
            playbook = replace(self.profile.playbook, gentle=True, list_length=_TRIAL_LIST)
            longer = self._runner.run(Job(finite(), playbook, self.ceilings))
            if reached_answer(longer) and len(longer.model_calls) > len(finished.model_calls):
                self._change(fills_list=True)

    def _unreached(self) -> list[Frame]:
        profile = self.profile
        has_tools, goes_round = profile.has("tools"), profile.has("loop")
        found = unreached(self._watching.sights, has_tools=has_tools, goes_round=goes_round)
        return [each for each in found if source_of(each) not in profile.playbook.known_branches]

    def _require_every_branch(self, finished: Trace) -> None:
        playbook = replace(self.profile.playbook, gentle=True)
        ceilings = replace(self.ceilings, model_calls=_TRIAL_CALLS)
        for step in _SETBACKS:
            if self._unreached():
                self._watching.run(Job(endless(Step.model_validate(step)), playbook, ceilings))
        unknown = self._unreached()
        tests = {place for s in self._watching.sights for place in s.tests & s.loop_lines}
        seen = {source_of(place) for place in tests if not is_installed(place.file)}
        known = seen - set(map(source_of, unknown)) | set(playbook.known_branches)
        self._change(known_branches=tuple(sorted(known)))
        problems.require_known(unknown, finished)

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
        self._change(opening_limit=limit, gentle_opening=gentle)
        return worked or profile.successes[0]

    def _job(self, *steps: Step, gentle: bool) -> Job:
        playbook = replace(self.profile.playbook, gentle=gentle, gentle_opening=False)
        return Job(finite(*steps), playbook, self.ceilings)

    def _note_what_was_left_out(self) -> None:
        profile, options = self.profile, self._options
        for name in sorted(profile.tools):
            if why := self._trials.problem_of(name):
                profile.notes.append(f"the tool {name} is not called: {why}")
        for name in sorted(
            {*options.real_tool, *options.tool_result, *profile.playbook.results}
            - profile.tools.keys()
        ):
            hint = did_you_mean(name, profile.tools)
            profile.notes.append(f"no tool named {name!r} was declared in the control run.{hint}")


def _is_given_json(finish: Cues) -> bool:
    return any(cue.word is None and (cue.template or "").startswith(("{", "[")) for cue in finish)
