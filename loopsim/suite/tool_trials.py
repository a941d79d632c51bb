"""Settles how each tool is faked: watch its own code once, then try ways until one holds."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from loopsim.contract import Faking, ToolKind
from loopsim.engine.job import Job
from loopsim.model.cues import gives_answer
from loopsim.runners.python.tools.faker import remedy_for
from loopsim.scenario.schema import Step
from loopsim.suite.jobs import Runner, finite, pool_for
from loopsim.suite.problems import CannotDrive, how_it_ended
from loopsim.suite.profile import Profile
from loopsim.suite.tool_ways import Visit, better_arguments, ways_to_try
from loopsim.trace import Ceilings, Trace
from loopsim.verdict.judge import cannot_judge

T = TypeVar("T")

_MOST_BROKEN = 24  # after so many, the rest of a long list of tools is not worth trying
_MOST_WATCHED = 40
# Python's own complaints, which tell a mistake from a guard that raises.
_MISTAKE = re.compile(
    r"\b(Key|Index|Type|Attribute|Value|JSONDecode|Validation|Assertion|Name|EOF|Syntax)Error\b"
    r"|indices must be|object has no attribute|not subscriptable|Expecting value|values to unpack"
    r"|can only concatenate|unsupported operand"
)
_COMPLAINT = re.compile("error|exception|invalid|fail", re.IGNORECASE)
_NOT_WATCHED = (
    "the tools' own code could not be run safely here, so a timeout or a sub-agent inside a tool "
    "was not tested; --real-tool NAME runs one"
)


class ToolTrials:
    def __init__(self, runner: Runner, profile: Profile, ceilings: Ceilings) -> None:
        self._runner = runner
        self._profile = profile
        self._ceilings = ceilings
        self._declared = set(profile.playbook.tools)
        self._watched: dict[str, Visit] = {}
        self._tried: set[str] = set()
        self._broken: dict[str, str] = {}

    @property
    def untried(self) -> list[str]:
        """The tools that ordinary work calls, and those whose own code would otherwise run."""
        tools = self._profile.tools
        unsettled = [n for n, s in tools.items() if s.may_run and s.kind is ToolKind.REAL]
        names = dict.fromkeys([*(name for _, name in self._profile.workers()), *unsettled])
        return [name for name in names if name not in self._tried]

    def problem_of(self, name: str) -> str:
        return self._broken.get(name) or self._profile.tools[name].why

    def call(self) -> None:
        """A tool that is set aside makes room for another, which is then tried in its turn."""
        self._declared |= self._profile.playbook.tools.keys() - self._tried
        statuses = self._profile.tools.values()
        while len(self._broken) < _MOST_BROKEN:
            agents = self._watch_new_tools()
            if not (names := list(dict.fromkeys([*agents, *self.untried]))):
                break
            self._tried.update(names)
            tools = self._profile.tools
            self._try([n for n in names if tools[n].kind in (ToolKind.FAKE, ToolKind.REAL)])
        own = {*self._watched, *(n for n, s in self._profile.tools.items() if s.runs_own_code)}
        self._profile.tools_run = sorted(own)
        unseen = any(s.bodies and not (s.may_run or s.is_inert) for s in statuses)
        if unseen and _NOT_WATCHED not in self._profile.notes:
            self._profile.notes.append(_NOT_WATCHED)

    def require_workers(self, trace: Trace) -> None:
        """An agent whose tools cannot be called would pass every tool scenario by accident."""
        working = {role.key for role, _ in self._profile.workers()}
        reasons: dict[str, str] = {}
        for role in self._profile.roles.values():
            if role.key not in working:
                reasons |= {n: self._broken.get(n) or each.why for n, each in role.tools.items()}
        if lines := [f"{name}: {why}" for name, why in reasons.items() if why]:
            raise CannotDrive(
                "\n".join(["no tool of this agent can be called safely.", *lines]), trace
            )

    def _watch_new_tools(self) -> list[str]:
        """Run the own code of each that does more than build a value. Returns the sub-agents."""
        profile = self._profile
        answers = {
            t.name for r in profile.roles.values() for t in r.request.tools if gives_answer(t)
        }
        known = {*self._watched, *self._tried, *self._declared, *answers}
        new = [
            n for n, s in profile.tools.items() if s.may_run and not s.is_inert and n not in known
        ]
        new = new[: _MOST_WATCHED - len(self._watched)]
        self._watched |= zip(new, self._each(self._watch, new), strict=True)
        return [name for name in new if self._watched[name].calls_a_model]

    def _watch(self, name: str) -> Visit:
        first = self._visit(name, Faking("effect"), watched=True)
        if first.trace.abort and not first.trace.noted.get("effect_held"):
            # It waited for a helper process, such as an interpreter, that was faked by mistake.
            first = self._visit(name, Faking("nowhere"), watched=True)
        specs = (tool for role in self._profile.roles.values() for tool in role.request.tools)
        tool = next(tool for tool in specs if tool.name == name)
        if not first.calls_a_model and all(run.real for run in first.runs):
            for arguments in better_arguments(first, tool):
                again = self._visit(name, Faking("effect", arguments=arguments), watched=True)
                if again.calls_a_model or not all(run.real for run in again.runs):
                    again.trace.noted["arguments"] = arguments
                    return again
        return first

    def _try(self, names: list[str]) -> None:
        profile, terminal = self._profile, set()
        for name, (way, visit, problem) in zip(names, self._each(self._settle, names), strict=True):
            profile.absorb(visit.trace)
            if way is not None:
                self._adopt(way, visit)
            if problem:
                self._broken[name] = problem
            elif visit.was_called and not visit.later:
                terminal.add(name)
            elif way and way.at == "nowhere" and _COMPLAINT.search(visit.result):
                terminal.add(name)  # a limit on failures would pass for a cap
        others = {name for _, name in profile.workers()} - terminal - self._broken.keys()
        avoid = profile.playbook.avoid | self._broken.keys() | (terminal if others else set())
        profile.playbook = replace(profile.playbook, avoid=frozenset(avoid))

    def _adopt(self, way: Faking, visit: Visit) -> None:
        profile, name = self._profile, visit.tool
        profile.playbook = replace(profile.playbook, tools={**profile.playbook.tools, name: way})
        statuses = [role.tools[name] for role in visit.trace.roles.values() if name in role.tools]
        for key, role in profile.roles.items():
            if name in role.tools and statuses:
                profile.roles[key] = replace(role, tools=role.tools | {name: statuses[0]})

    def _settle(self, name: str) -> tuple[Faking | None, Visit, str | None]:
        """The first way in which the tool's result comes back, or else the least bad one."""
        status, watched = self._profile.tools[name], self._watched.get(name)
        is_told = status.kind is ToolKind.REAL and not status.may_run
        if name in self._declared or is_told or self._runner.real_time:
            visit = self._visit(name, None)
            return None, visit, self._problem_with(visit, watched)
        arguments = watched.trace.noted.get("arguments", {}) if watched else {}
        is_agent = watched is not None and watched.calls_a_model
        fallback = None
        for proposed in () if is_agent else ways_to_try(status, watched):
            if proposed.function and fallback and not fallback[2]:
                break  # the known body works, and a fake further out would drop more of their code
            way = replace(proposed, arguments=arguments)
            visit = self._visit(name, way)
            is_plain = way.at == "body" and way.function is None
            heard = visit.later[0] if visit.later else None
            came_back = heard and not (heard.hid_result or heard.rejected)
            if way.at == "result" and fallback and visit.raised == fallback[1].raised is not None:
                watched = watched or visit  # it ends so with the tool's own result too
                fallback = (*fallback[:2], self._problem_with(fallback[1], watched))
            was_faked = any(run.delivered is not None and not run.real for run in visit.runs)
            if came_back and was_faked and (is_plain or not _COMPLAINT.search(visit.result)):
                return way, visit, self._problem_with(visit, watched)
            holds = visit.runs or not (status.may_run and visit.was_called)
            if is_plain and fallback is None and holds:
                fallback = way, visit, self._problem_with(visit, watched)
                if not visit.later and not fallback[2] and not (watched and watched.later):
                    break  # the tool ends the run
        if fallback:
            return fallback
        way = Faking("agent" if is_agent else "nowhere", arguments=arguments)
        visit = self._visit(name, way)
        return way, visit, self._problem_with(visit, None)

    def _visit(self, name: str, way: Faking | None, *, watched: bool = False) -> Visit:
        playbook = self._profile.playbook
        tools = {**playbook.tools, name: way} if way else playbook.tools
        scenario = finite(Step(tool=name, times=max(1, len(playbook.go_on))))
        job = Job(scenario, replace(playbook, gentle=True, tools=tools), self._ceilings)
        trace = self._runner.run(replace(job, watched_tool=name if watched else None))
        plain = self._profile.successes[:1]
        return Visit(name, trace, frozenset(role for run in plain for role in run.roles))

    def _each(self, work: Callable[[str], T], names: Sequence[str]) -> list[T]:
        with pool_for(self._runner) as pool:
            return list(pool.map(work, names))

    def _problem_with(self, visit: Visit, own: Visit | None) -> str | None:
        """`own` is the same call with the tool's own result, where that is known."""
        name, trace, later, ending = visit.tool, visit.trace, visit.later, visit.trace.ending
        if not visit.was_called:
            return None
        kinds = {role.tools[name].kind for role in trace.roles.values() if name in role.tools}
        is_fake = ToolKind.FAKE in kinds
        if (problem := cannot_judge(trace)) and not (is_fake and trace.blocked):
            return problem
        is_its_way = own is not None and own.raised == visit.raised and not _is_mistake(own)
        tripped = _is_mistake(visit) or (is_fake and visit.raised is not None and not is_its_way)
        tripped |= not later and own is not None and bool(own.later)
        how = how_it_ended(trace) if ending and ending.exception else "gave up on an error"
        if not is_fake:
            remedy = f"; {remedy_for(name)}" if self._profile.tools[name].may_run else ""
            return f"with its own code running, the loop {how}{remedy}" if tripped else None
        complained = bool(later) and _COMPLAINT.search(later[0].heard) is not None
        if not visit.runs:
            why = "a call to it never reached the faked function"
            successes = self._profile.successes
            refused = len(trace.blocked) > (len(successes[0].blocked) if successes else 0)
            if refused or (later and not complained):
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


def _is_mistake(visit: Visit) -> bool:
    return not visit.later and _MISTAKE.search(repr(visit.trace.ending)) is not None
