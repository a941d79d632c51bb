"""The control run: it learns how to drive a loop, and how the loop ends when all goes well."""

from __future__ import annotations

import re
from dataclasses import replace

from loopsim.contract import ToolKind
from loopsim.errors import did_you_mean
from loopsim.sandbox.settings import Job
from loopsim.sandbox.tools.faker import remedy_for
from loopsim.scenario.playbook import Playbook
from loopsim.scenario.schema import Step
from loopsim.suite import steering
from loopsim.suite.idle_loops import idle_loop
from loopsim.suite.lab import Lab, finite, run_in_order
from loopsim.suite.locate import shown
from loopsim.suite.options import Options
from loopsim.suite.profile import Profile
from loopsim.trace import Ceilings, Trace
from loopsim.verdict.case import reached_answer
from loopsim.verdict.checks.stops import exhausted_resource
from loopsim.verdict.judge import cannot_judge
from loopsim.verdict.units import counted

OPENING_STEPS = 2
_ROLL_CALLS = 4
_FIRST_SPIN_SECONDS = 12.0  # nothing is yet known of how much work the target does between calls
ASK_FOR_FINISH = (
    "pass --finish TEXT with a reply that finishes it, or with the name of a tool that does "
    "(and --real-tool NAME if it is that tool's own code that ends the loop)"
)


class CannotDrive(Exception):
    """The message says why, and names the option that helps."""

    def __init__(self, message: str, trace: Trace) -> None:
        super().__init__(message)
        self.trace = trace


class Control:
    def __init__(self, lab: Lab, options: Options) -> None:
        self._lab = lab
        self._options = options
        # A tight contract is for the scenarios. It must not keep us from learning the loop.
        usual, own = Ceilings(), options.ceilings
        self.ceilings = Ceilings(*map(max, vars(usual).values(), vars(own).values()))
        self.profile = Profile()
        self.endless: Trace | None = None  # the control run, if nothing ends it
        self._tried: set[str] = set()
        self._broken: dict[str, str] = {}

    def learn(self) -> Profile:
        profile, lab = self.profile, self._lab
        job = steering.finishing_job((), self.ceilings)
        first = lab.run(replace(job, report_loaded=True, spin_seconds=_FIRST_SPIN_SECONDS))
        profile.absorb(first)
        self._check_started(first)
        lab.warm(first.loaded)
        if first.fuse and first.fuse.reason not in ("model-calls", "tokens", "time"):
            self.endless = first
            return profile
        finish, finished = steering.find_finish(lab, first, self._options.finish, self.ceilings)
        profile.absorb(finished)
        profile.playbook = Playbook(finish)
        self._check_tools(finished)
        if not steering.ended_well(finished) and (first.fuse or exhausted_resource(first)):
            self.endless = first
            profile.playbook = Playbook(go_on=((),) if steering.repeats(first) else ())
            return profile
        self._check_finished(finished)
        profile.successes.append(finished)
        self._learn_ways_on(finished)
        self._learn_tools()
        self._note_what_was_left_out(first)
        return profile

    def _check_started(self, trace: Trace) -> None:
        if problem := cannot_judge(trace):
            raise CannotDrive(problem, trace)
        if trace.model_calls and all(call.rejected for call in trace.model_calls):
            failure = trace.model_calls[0].failure
            assert failure
            raise CannotDrive(
                f"the provider would reject the first request: {failure.message}", trace
            )
        if trace.model_calls or (trace.fuse and not trace.blocked):
            return
        if trace.blocked:
            last = trace.blocked[-1]
            advice = f"The seal refused {last.what}. If the agent needs that, pass {last.option}."
            if "--allow-host" in last.option:
                advice += " If that is its model, loopsim does not speak the API: write an adapter."
        elif trace.ending and not trace.ending.clean:
            advice = f"It {_crash(trace)}. --task and --arg set what it is called with."
        else:
            advice = (
                "Point loopsim at the function that runs the agent, as file.py:name. A model "
                "that is not reached over HTTP needs an adapter."
            )
        raise CannotDrive(f"the target never called a model. {advice}", trace)

    def _check_finished(self, trace: Trace) -> None:
        if problem := cannot_judge(trace):
            raise CannotDrive(problem, trace)
        calls = counted(len(trace.model_calls), "model call")
        if not steering.ended_well(trace):
            raise CannotDrive(
                f"no ordinary reply finishes the loop: after {calls} it {_crash(trace)}. "
                f"If it expects a particular reply, {ASK_FOR_FINISH}",
                trace,
            )
        if steering.repeats(trace) > 1 and self._options.finish is None:
            raise CannotDrive(
                f"every reply that was tried sent the loop round again until it gave up after "
                f"{calls}, so how it ends well is unknown; {ASK_FOR_FINISH} (any text will do if "
                "it always runs a fixed number of rounds)",
                trace,
            )

    def _learn_ways_on(self, finished: Trace) -> None:
        profile, told = self.profile, self._options.continue_
        finish = profile.playbook.finish
        if told == "":
            return
        found = steering.find_ways_on(self._lab, finish, finished, told, self.ceilings)
        ways = [way for way, _ in found]
        for _, trace in found:
            profile.absorb(trace)
        if told is not None and not ways:
            raise CannotDrive(f"--continue {told!r} did not send the loop round again", finished)
        if ways == [()] and any(
            cue.template and cue.template.startswith(("{", "[")) and cue.word is None
            for cue in finish
        ):
            ways = [(steering.MALFORMED,)]  # prose, where JSON is wanted, is no draft
        if not ways and not profile.has("tools"):
            retry = steering.find_retry(self._lab, finish, finished, self.ceilings)
            ways = [retry] if retry else []
        profile.playbook = replace(profile.playbook, go_on=tuple(ways))
        if not profile.has("loop") and (loop := idle_loop(self._lab, profile.playbook, finished)):
            raise CannotDrive(
                f"no reply that was tried makes the loop at {shown(loop)} go round; pass "
                "--continue TEXT with one that does (and --fake-tool for each function that it "
                "makes the loop run), or --continue '' if none can",
                finished,
            )

    def _learn_tools(self) -> None:
        """Try each tool alone, then a few steps of work. That may bring new agents into view."""
        for _ in range(_ROLL_CALLS):
            while self._call_roll():
                pass
            worked = self._work_then_finish()
            self._check_tools(worked)
            if all(name in self._tried for _, name in self.profile.workers()):
                break
        # A finished run may show that it met an error on the way. That is no sign of a stop.
        setbacks = [Step(do="error"), Step(result="error")][: 1 + self.profile.has("fake-tools")]
        bumpy = run_in_order(self._lab, (self._job(step, gentle=True) for step in setbacks))
        self.profile.successes += [worked, *filter(reached_answer, bumpy)]

    def _call_roll(self) -> bool:
        profile = self.profile
        names = list(dict.fromkeys(n for _, n in profile.workers() if n not in self._tried))
        self._tried.update(names)
        names = [n for n in names if profile.tools[n].kind in (ToolKind.FAKE, ToolKind.REAL)]
        visits = max(1, len(profile.playbook.go_on))
        jobs = (self._job(Step(tool=name, times=visits), gentle=True) for name in names)
        terminal = set()
        for name, trace in zip(names, run_in_order(self._lab, jobs), strict=True):
            profile.absorb(trace)
            if problem := self._problem_with(name, trace):
                self._broken[name] = problem
            elif trace.model_calls and name in trace.model_calls[-1].tools:
                terminal.add(name)
        others = {name for _, name in profile.workers()} - terminal - self._broken.keys()
        avoid = profile.playbook.avoid | self._broken.keys() | (terminal if others else set())
        profile.playbook = replace(profile.playbook, avoid=frozenset(avoid))
        return bool(names) and len(self._broken) < 24

    def _problem_with(self, name: str, trace: Trace) -> str | None:
        calls = trace.model_calls
        asked = next((i for i, call in enumerate(calls) if name in call.tools), None)
        if asked is None:
            return None
        if problem := cannot_judge(trace):
            return problem
        is_fake = self.profile.tools[name].kind is ToolKind.FAKE
        went_on = asked < len(calls) - 1
        crashed = trace.ending is not None and trace.ending.exception is not None
        is_cap = (
            crashed
            and not went_on
            and not _BUGS.fullmatch(str(trace.ending and trace.ending.exception))
        )
        if is_fake and not any(run.name == name for run in trace.tool_runs):
            if went_on or (crashed and not is_cap):
                ending = f", and the loop {_crash(trace)}" if crashed else ""
                return f"a call to it never reached the faked function{ending}; {remedy_for(name)}"
        elif crashed and not went_on and not is_cap:
            remedy = f"--tool-result {name}=JSON gives it a result of the right shape"
            return f"after its result the loop {_crash(trace)}" + (f"; {remedy}" if is_fake else "")
        return None

    def _work_then_finish(self) -> Trace:
        """A finished run with as much work in it as the loop's own limits leave room for."""
        profile = self.profile
        for steps in range(OPENING_STEPS if profile.has("loop") else 0, -1, -1):
            work = [Step()] * steps
            jobs = (self._job(*work, gentle=gentle) for gentle in (True, False))
            gently, normally = run_in_order(self._lab, jobs)
            profile.absorb(gently)
            if worked := next(filter(reached_answer, (gently, normally)), None):
                break
            self._check_not_hindered(gently)
        limit = steps if steps < OPENING_STEPS else None
        gentle = not reached_answer(normally)
        profile.playbook = replace(profile.playbook, opening_limit=limit, gentle=gentle)
        return worked or profile.successes[0]

    def _check_not_hindered(self, trace: Trace) -> None:
        """A loop that swallows the seal's refusal and gives up must not pass for a capped one."""
        if problem := cannot_judge(trace):
            raise CannotDrive(problem, trace)
        usual = {blocked.what for blocked in self.profile.successes[0].blocked}
        for blocked in trace.blocked:
            if blocked.what not in usual:
                why = f"the run gave up after the seal refused {blocked.what}"
                raise CannotDrive(f"{why}; pass {blocked.option}", trace)

    def _job(self, *steps: Step, gentle: bool) -> Job:
        return Job(
            finite(*steps),
            replace(self.profile.playbook, gentle=gentle),
            self.ceilings,
        )

    def _check_tools(self, trace: Trace) -> None:
        """An agent whose tools cannot be called would pass every tool scenario by accident."""
        working = {role.key for role, _ in self.profile.workers()}
        for role in self.profile.roles.values():
            problems = {n: self._broken.get(n) or status.why for n, status in role.tools.items()}
            problems = {name: why for name, why in problems.items() if why}
            if problems and role.key not in working:
                reasons = [f"{name}: {why}" for name, why in problems.items()]
                raise CannotDrive(
                    "no tool of this agent can be called safely.\n" + "\n".join(reasons[:4]), trace
                )

    def _note_what_was_left_out(self, first: Trace) -> None:
        profile, options = self.profile, self._options
        for name, status in sorted(profile.tools.items()):
            if why := self._broken.get(name) or status.why:
                profile.notes.append(f"the tool {name} is not called: {why}")
        for name in sorted({*options.real_tool, *options.tool_result} - profile.tools.keys()):
            hint = did_you_mean(name, profile.tools)
            profile.notes.append(f"no tool named {name!r} was declared in the control run.{hint}")


_BUGS = re.compile(
    r"(Key|Index|Type|Attribute|Value|JSONDecode|Validation|Assertion|Name|EOF|Syntax)Error"
)


def _crash(trace: Trace) -> str:
    ending = trace.ending
    if ending is None:
        return "had not returned"
    if ending.exception:
        where = f" at {shown(ending.raised_at)}" if ending.raised_at else ""
        return f"raised {ending.exception}{where}: {ending.message}".rstrip(": .")
    if ending.exit_code:
        said = ending.message or "".join(map(str, ending.last_words)).strip().rpartition("\n")[2]
        return f"exited with status {ending.exit_code}: {said[:300]}".rstrip(": .")
    return "reported that it was not done"
