"""What a suite has found so far, and the one step that makes a report of it."""

from __future__ import annotations

from dataclasses import dataclass, field

from loopsim.trace import Trace
from loopsim.units import counted
from loopsim.verdict.baseline import Baseline, held_against
from loopsim.verdict.report import (
    CONTROL_ID,
    LAYERS,
    GuardResult,
    Heading,
    Layer,
    LoopFacts,
    Report,
    ScenarioResult,
)

_REFUSALS_NOTED = 5


@dataclass
class Findings:
    loop: LoopFacts = field(default_factory=LoopFacts)
    notes: list[str] = field(default_factory=list)
    scenarios: list[ScenarioResult] = field(default_factory=list)
    guards: dict[Layer, GuardResult] = field(default_factory=dict)
    traces: dict[str, Trace] = field(default_factory=dict)
    interrupted: bool = False
    stalled: bool = False  # it got no further than the control run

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
        scenarios, guards, notes = self.scenarios, self.guards, [*self.notes, *self._own_notes()]
        if baseline:
            scenarios, guards, more = held_against(
                baseline, heading, scenarios, guards, stalled=self.stalled
            )
            notes += more
        return Report(
            name=heading.name,
            target=heading.target,
            seed=heading.seed,
            rerun=heading.rerun,
            guards=guards,
            scenarios=scenarios,
            loop=self.loop,
            notes=notes,
            interrupted=self.interrupted,
            traces=self.traces,
        )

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
        return notes
