"""What a hunt found. The same target, version, seed and budget give the same bytes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_serializer

from loopsim.report.folding import headline, spent
from loopsim.report.text import inert
from loopsim.scenario.schema import Scenario
from loopsim.units import counted, duration
from loopsim.verdict.report import Check, LoopFacts, Report, ScenarioResult

_INDENT = " " * 7


class Found(BaseModel):
    """One kind of failure, with the smallest scenario that showed it."""

    check: Check
    summary: str
    explanation: str
    where: str | None = None
    fix: str = ""
    scenario: Scenario
    result: ScenarioResult
    shrunk: bool = True  # false if the hunt was cut short first
    file: str | None = None
    rerun: str | None = None

    @field_serializer("scenario")
    def _as_in_its_file(self, scenario: Scenario) -> dict[str, object]:
        return scenario.model_dump(mode="json", exclude_unset=True)


class Worst(BaseModel):
    amount: int | float
    title: str  # of the scenario


class HuntReport(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    format_version: Literal[1] = Field(default=1, alias="schema")
    target: str
    seed: int
    verdict: Literal["found", "nothing-found", "error"] = "error"
    findings: list[Found] = Field(default_factory=list)
    worst: dict[Literal["calls", "tokens", "time"], Worst] = Field(default_factory=dict)
    budget: int = 0
    runs: int = 0
    model_calls: int = 0
    virtual_seconds: float = 0.0
    cut_short: Literal["interrupt", "time-limit"] | None = None
    errors: list[str] = Field(default_factory=list)  # why runs could not be judged, and the remedy
    loop: LoopFacts = Field(default_factory=LoopFacts)
    notes: list[str] = Field(default_factory=list)

    @property
    def exit_code(self) -> int:
        return {"nothing-found": 0, "found": 1, "error": 2}[self.verdict]

    def assert_nothing_found(self) -> None:
        """Fails with the report as its message, also where the hunt could not be carried out."""
        __tracebackhide__ = True
        if self.verdict != "nothing-found":
            raise AssertionError(str(self))

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True, indent=2) + "\n"

    def __str__(self) -> str:
        return inert("\n\n".join(self._paragraphs()))

    def __repr__(self) -> str:
        return f"<HuntReport {self.target}: {self.verdict}, {counted(self.runs, 'run')}>"

    def _paragraphs(self) -> Iterator[str]:
        about = Report(target=self.target, seed=self.seed, loop=self.loop)
        yield headline(about)
        for found in self.findings:
            details = [
                f"FOUND  {found.scenario.id}   {found.check}",
                found.explanation,
                found.check == "stops" and f"by then: {spent(about, found.result)}",
                found.where and f"at: {found.where}",
                found.fix and f"fix: {found.fix}",
                not found.shrunk and "the hunt ended before this was shrunk",
                found.rerun and f"rerun: {found.rerun}",
            ]
            yield f"\n{_INDENT}".join(line for line in details if isinstance(line, str) and line)
        for label, texts in (("ERROR  ", self.errors), ("note   ", self.notes)):
            yield from (label + text.replace("\n", f"\n{_INDENT}") for text in texts)
        if self.worst and not self.findings:
            yield "\n".join(self._worst_cases())
        yield self._tally()

    def _worst_cases(self) -> Iterator[str]:
        yield "Worst seen"
        for goal, worst in self.worst.items():
            noun = {"calls": "model call", "tokens": "token"}.get(goal)
            amount = counted(worst.amount, noun) if noun else duration(worst.amount)
            yield f"  {amount:<17} {worst.title}"

    def _tally(self) -> str:
        prefix = {"interrupt": "Interrupted. ", "time-limit": "Stopped at --time-limit. "}
        found = counted(len(self.findings), "finding") if self.findings else "Nothing found"
        tried = f"{counted(self.model_calls, 'model call')}, {duration(self.virtual_seconds)}"
        tally = f"{found} in {counted(self.runs, 'run')} ({tried} simulated)."
        if self.verdict == "nothing-found":
            tally += " That is no proof: another --seed or a larger --budget tries more."
        return prefix.get(self.cut_short or "", "") + (tally if self.runs else "Nothing was tried.")
