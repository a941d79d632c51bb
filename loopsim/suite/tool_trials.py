"""Calls each working tool once, to see that its fake holds and that the loop takes its result."""

from __future__ import annotations

import re
from dataclasses import replace

from loopsim.contract import ToolKind
from loopsim.engine.job import Job
from loopsim.runners.python.tools.faker import remedy_for
from loopsim.scenario.schema import Step
from loopsim.suite.jobs import Runner, finite, run_in_order
from loopsim.suite.problems import CannotDrive, how_it_ended
from loopsim.suite.profile import Profile
from loopsim.trace import Ceilings, Trace
from loopsim.verdict.judge import cannot_judge

_MOST_BROKEN = 24  # after so many, the rest of a long list of tools is not worth trying
# Python's own complaints, which tell a mistake from a guard that raises.
_MISTAKE = re.compile(
    r"\b(Key|Index|Type|Attribute|Value|JSONDecode|Validation|Assertion|Name|EOF|Syntax)Error\b"
    r"|indices must be|object has no attribute|not subscriptable|Expecting value|values to unpack"
)
_COMPLAINT = re.compile("error|exception|invalid|fail", re.IGNORECASE)


class ToolTrials:
    def __init__(self, runner: Runner, profile: Profile, ceilings: Ceilings) -> None:
        self._runner = runner
        self._profile = profile
        self._ceilings = ceilings
        self._tried: set[str] = set()
        self._broken: dict[str, str] = {}

    @property
    def untried(self) -> list[str]:
        return list(dict.fromkeys(n for _, n in self._profile.workers() if n not in self._tried))

    def problem_of(self, name: str) -> str:
        return self._broken.get(name) or self._profile.tools[name].why

    def call(self) -> None:
        """A tool that is set aside makes room for another, which is then tried in its turn."""
        while (names := self.untried) and len(self._broken) < _MOST_BROKEN:
            self._tried.update(names)
            tools = self._profile.tools
            self._try([n for n in names if tools[n].kind in (ToolKind.FAKE, ToolKind.REAL)])

    def require_workers(self, trace: Trace) -> None:
        """An agent whose tools cannot be called would pass every tool scenario by accident."""
        working = {role.key for role, _ in self._profile.workers()}
        for role in self._profile.roles.values():
            whys = {name: self._broken.get(name) or each.why for name, each in role.tools.items()}
            reasons = [f"{name}: {why}" for name, why in whys.items() if why]
            if reasons and role.key not in working:
                lines = ["no tool of this agent can be called safely.", *reasons[:4]]
                raise CannotDrive("\n".join(lines), trace)

    def _try(self, names: list[str]) -> None:
        profile = self._profile
        playbook = replace(profile.playbook, gentle=True)
        visits = max(1, len(playbook.go_on))
        jobs = (Job(finite(Step(tool=n, times=visits)), playbook, self._ceilings) for n in names)
        terminal = set()
        for name, trace in zip(names, run_in_order(self._runner, jobs), strict=True):
            profile.absorb(trace)
            if problem := self._problem_with(name, trace):
                self._broken[name] = problem
            elif trace.model_calls and name in trace.model_calls[-1].tools:
                terminal.add(name)
        others = {name for _, name in profile.workers()} - terminal - self._broken.keys()
        avoid = playbook.avoid | self._broken.keys() | (terminal if others else set())
        profile.playbook = replace(profile.playbook, avoid=frozenset(avoid))

    def _problem_with(self, name: str, trace: Trace) -> str | None:
        calls, ending = trace.model_calls, trace.ending
        asked = next((index for index, call in enumerate(calls) if name in call.tools), None)
        if asked is None:
            return None
        is_fake = self._profile.tools[name].kind is ToolKind.FAKE
        if (problem := cannot_judge(trace)) and not (is_fake and trace.blocked):
            return problem
        later = calls[asked + 1 :]
        tripped = not later and ending is not None and _MISTAKE.search(repr(ending))
        how = how_it_ended(trace) if ending and ending.exception else "gave up on an error"
        if not is_fake:
            return f"after its result the loop {how}" if tripped else None
        complained = bool(later) and _COMPLAINT.search(later[0].heard) is not None
        if not any(run.name == name for run in trace.tool_runs):
            why = "a call to it never reached the faked function"
            if len(trace.blocked) > len(self._profile.successes[0].blocked) or (
                later and not complained
            ):
                raise CannotDrive(
                    f"{name}: {why}, so its real code may have run once, under the seal; "
                    f"{remedy_for(name)}",
                    trace,
                )
            why += f", and the loop {how}" if tripped else ""
            return f"{why}; {remedy_for(name)}" if later or tripped else None
        remedy = f"--tool-result {name}=JSON gives it a result of the right shape"
        if complained and later[0].hid_result:
            return f"the loop turned its result into {later[0].heard[:120]!r}; {remedy}"
        return f"after its result the loop {how}; {remedy}" if tripped else problem
