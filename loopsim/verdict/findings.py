"""What a suite has found so far, and the one step that makes a report of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from loopsim.contract import ToolKind
from loopsim.options import Options
from loopsim.scenario.schema import Scenario
from loopsim.secrets import redact
from loopsim.trace import DIRECT_API, Started, Trace
from loopsim.units import counted
from loopsim.verdict.baseline import Baseline, catalogue_digest, held_against
from loopsim.verdict.causes import Diagnosis
from loopsim.verdict.report import (
    CONTROL_ID,
    LAYERS,
    Cause,
    GuardResult,
    Heading,
    Layer,
    LoopFacts,
    Report,
    ScenarioResult,
)
from loopsim.verdict.worst_case import OUTAGE, Evidence

_REFUSALS_NOTED = 5
_STEPS_LIKE_A_REQUEST = 10  # to a reader


@dataclass
class Findings:
    loop: LoopFacts = field(default_factory=LoopFacts)
    notes: list[str] = field(default_factory=list)
    scenarios: list[ScenarioResult] = field(default_factory=list)
    guards: dict[Layer, GuardResult] = field(default_factory=dict)
    traces: dict[str, Trace] = field(default_factory=dict)
    interrupted: bool = False
    stalled: bool = False  # it got no further than the control run
    options: Options = field(default_factory=Options)
    asked_for: Sequence[Scenario] = ()
    is_whole: bool = False  # every probe and the whole catalogue were asked for
    outage: Trace | None = None

    @classmethod
    def of_error(cls, why: str) -> Findings:
        """For a target that could not be started at all."""
        error = ScenarioResult(id=CONTROL_ID, pattern="healthy", verdict="error", reason=why)
        return cls(scenarios=[error])

    def add(self, result: ScenarioResult, trace: Trace) -> None:
        self.scenarios.append(result)
        self.traces[result.id] = trace

    def add_failed_probe(self, layer: Layer, why: str) -> None:
        self.guards[layer] = GuardResult(fired=None, summary="could not be measured")
        self.scenarios.append(
            ScenarioResult(id=f"guard/{layer}", pattern="guard", verdict="error", reason=why)
        )

    def leave_guards_unmeasured(self) -> None:
        self.guards = dict.fromkeys(LAYERS[:4], GuardResult(fired=None, summary="not measured"))

    def report(self, heading: Heading, baseline: Baseline | None = None) -> Report:
        scenarios, guards = list(map(_without_secrets, self.scenarios)), self.guards
        notes = list(map(redact, [*self.notes, *self._own_notes()]))
        asked_for = {scenario.id: scenario for scenario in self.asked_for}
        weights = {id: _complexity(scenario) for id, scenario in asked_for.items()}
        judged = [result.id for result in scenarios if result.verdict != "error"]
        ids = sorted(filter(self.traces.get, judged), key=lambda id: weights.get(id, 0))
        traces = {id: self.traces[id] for id in ids}
        worst = None
        if self.is_whole and not self.interrupted:
            seen = traces | ({OUTAGE.id: self.outage} if self.outage else {})
            evidence = Evidence(guards, seen, asked_for | {OUTAGE.id: OUTAGE})
            worst = evidence.worst_case(self.options.max_dollars)
        if baseline:
            scenarios, guards, worst, more = held_against(
                baseline, heading, scenarios, guards, worst, stalled=self.stalled
            )
            notes += more
        starts = (trace.started for trace in self.traces.values())
        started = next((each for each in starts if each.framework), Started())
        can_paste = not heading.is_command and DIRECT_API not in self.loop.apis
        diagnosis = Diagnosis(Evidence(guards, traces, asked_for), self.options, started, can_paste)
        causes = diagnosis.causes(sorted(scenarios, key=lambda r: weights.get(r.id, 0)), worst)
        return Report(
            name=heading.name,
            target=heading.target,
            seed=heading.seed,
            rerun=heading.rerun,
            worst_case=worst,
            causes=causes,
            guards={
                layer: guard.model_copy(
                    update={"fix": diagnosis.guard_fix(layer, guard)}
                    | _got_past(layer, guard, causes)
                )
                for layer, guard in guards.items()
            },
            scenarios=[_with_fixes(result, causes, started) for result in scenarios],
            loop=self._loop_as_seen(),
            notes=notes,
            interrupted=self.interrupted,
            catalogue=catalogue_digest() if self.is_whole else "",
            traces=self.traces,
        )

    def _loop_as_seen(self) -> LoopFacts:
        traces = self.traces.values()
        own_code = {
            name
            for trace in traces
            for role in trace.roles.values()
            for name, status in role.tools.items()
            if status.runs_own_code or status.kind is ToolKind.REAL
        }
        called = {name for trace in traces for call in trace.model_calls for name in call.tools}
        world = next(filter(None, (trace.world for trace in traces)), None)
        ran = sorted({*self.loop.tools_run, *own_code & called})
        return self.loop.model_copy(update={"tools_run": ran, "world": world})

    def _own_notes(self) -> list[str]:
        errors = {result.id for result in self.scenarios if result.verdict == "error"}
        refused = {b.what: b.advice for trace in self.traces.values() for b in trace.blocked}
        explained = {b.what for id in errors & {*self.traces} for b in self.traces[id].blocked[-1:]}
        notes = [
            f"the seal refused {what}, and the run went on; {advice}"
            for what, advice in sorted(refused.items())[:_REFUSALS_NOTED]
            if what not in explained
        ]
        if unmeasured := [result for result in self.scenarios if result.unmeasured]:
            notes.append(f"{counted(len(unmeasured), 'scenario')} {unmeasured[0].reason}")
        if self.options.max_dollars and not self.is_whole:
            notes.append("max-dollars is checked only when the whole catalogue is played")
        return notes


def _got_past(layer: Layer, guard: GuardResult, causes: Sequence[Cause]) -> dict[str, object]:
    """What the scenarios add to a guard that held in the probes."""
    past = [c for c in causes if c.layer == layer and c.scenarios and guard.met and guard.fired]
    # Where the model's answers keep a loop going for ever, it has no cap.
    for cause in (each for each in past if each.id == "iterations/off-path"):
        unmet = {"met": False, "gap": cause.gap, "known": cause.status != "fail", "fix": cause.fix}
        return {"not_in": cause.scenarios[0], **unmet}
    return {"not_in": past[0].scenarios[0]} if past else {}


def _without_secrets(result: ScenarioResult) -> ScenarioResult:
    """These quote what the agent said or raised."""
    findings = [
        finding.model_copy(update={"detail": redact(finding.detail), "fix": redact(finding.fix)})
        for finding in result.findings
    ]
    return result.model_copy(update={"findings": findings, "reason": redact(result.reason)})


def _complexity(scenario: Scenario) -> int:
    """How much a reader has to take in: its steps, and whatever is unusual about each."""
    unusual = scenario.model_dump(exclude_defaults=True, exclude={"title", "why", "fix", "needs"})
    steps = [*unusual.get("opening", ()), *unusual.get("cycle", ())]
    second_request = _STEPS_LIKE_A_REQUEST * bool(scenario.earlier)
    return len(unusual) + second_request + sum(1 + len(step) for step in steps)


def _with_fixes(
    result: ScenarioResult, causes: Sequence[Cause], started: Started
) -> ScenarioResult:
    """A finding takes the fix of its cause, which is fitted to all that the suite saw."""
    fixes = {
        cause.check: cause.fix_in(started.framework)
        for cause in causes
        if result.id in cause.scenarios
    }
    findings = [f.model_copy(update={"fix": fixes.get(f.check, f.fix)}) for f in result.findings]
    return result.model_copy(update={"findings": findings})
