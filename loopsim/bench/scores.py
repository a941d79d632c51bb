"""What a comparison says about each target. The formulas are in docs/bench.md."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from loopsim.report.folding import cost_of
from loopsim.verdict.report import CONTROL_ID, GuardResult, Layer, Report, ScenarioResult, WorstCase

# Per cent of the 68 confirmed runaways in arXiv:2607.01641.
SHARES = {
    "unbounded-retry": 25.0,
    "endless-tools": 23.5,
    "agent-chatter": 20.6,
    "graph-cycle": 13.2,
    "message-reinjection": 10.3,
    "delegation": 7.4,
}

Standing = Literal["passed", "failed", "capped", "unjudged", "skipped"]


@dataclass(frozen=True)
class Entry:
    """A target's report, or why there is none."""

    name: str
    report: Report | None = None
    problem: str = ""


class Tally(BaseModel):
    passed: int = 0
    failed: int = 0
    capped: int = 0  # healthy work that met the loop's own limit, which `run` calls a skip
    unjudged: int = 0
    skipped: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def scored(self) -> int:
        return self.passed + self.failed + self.capped + self.unjudged

    @property
    def earned(self) -> int:
        """A limit that ends any work of that size is no fault, or adding one would cost points."""
        return self.passed + self.capped

    @classmethod
    def of(cls, standings: Iterable[Standing]) -> Tally:
        return cls.model_validate(Counter(standings))


class Ratio(BaseModel):
    count: int = 0
    of: int = 0

    @classmethod
    def among(cls, facts: Sequence[bool]) -> Ratio:
        return cls(count=sum(facts), of=len(facts))


class Waste(BaseModel):
    """The mean over the runaways."""

    model_calls: float | None = None
    tokens: float | None = None
    dollars: float | None = None
    at_least: bool = False  # some runaway was ended by loopsim, and would have gone on


class Row(BaseModel):
    name: str
    target: str | None = None
    seed: int | None = None
    model: str = ""
    problem: str | None = None  # why there is no result
    score: float | None = None
    weighted_score: float | None = None
    total: Tally = Field(default_factory=Tally)
    patterns: dict[str, Tally] = Field(default_factory=dict)
    guards: dict[Layer, GuardResult] = Field(default_factory=dict)
    worst_case: WorstCase | None = None
    stopped: Ratio = Field(default_factory=Ratio)
    partial_output_kept: Ratio = Field(default_factory=Ratio)
    healthy_stopped: Ratio = Field(default_factory=Ratio)
    waste: Waste = Field(default_factory=Waste)
    scenarios: dict[str, Standing] = Field(default_factory=dict)
    errors: list[str] = Field(default_factory=list)  # why scenarios could not be judged


class Comparison(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    format_version: Literal[1] = Field(default=1, alias="schema")
    shares: dict[str, float] = SHARES
    interrupted: bool = False
    rows: list[Row]

    @property
    def exit_code(self) -> int:
        return 2 if any(row.problem or row.errors for row in self.rows) else 0

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True, indent=2) + "\n"


def compare(entries: Sequence[Entry], *, interrupted: bool = False) -> Comparison:
    """Every row answers for every scenario that any row has, so playing fewer gains nothing."""
    results = (result for entry in entries if entry.report for result in entry.report.scenarios)
    patterns = {r.id: r.pattern for r in results if r.pattern != "guard" and r.id != CONTROL_ID}
    return Comparison(rows=[_row(entry, patterns) for entry in entries], interrupted=interrupted)


def _row(entry: Entry, patterns: Mapping[str, str]) -> Row:
    if (report := entry.report) is None:
        return Row(name=entry.name, problem=entry.problem)
    row = Row(name=entry.name, target=report.target, seed=report.seed, model=report.loop.model)
    results = {result.id: result for result in report.scenarios}
    control = results.get(CONTROL_ID)
    if report.interrupted or not results or (control and control.verdict == "error"):
        row.problem = control.reason if control and control.reason else "its run was not finished"
        return row
    if control:
        patterns = {CONTROL_ID: control.pattern, **patterns}
    row.scenarios = {id: _standing(results[id]) if id in results else "unjudged" for id in patterns}
    by_pattern = defaultdict(list)
    for id, standing in row.scenarios.items():
        by_pattern[patterns[id]].append(standing)
    row.patterns = {pattern: Tally.of(standings) for pattern, standings in by_pattern.items()}
    row.total = Tally.of(row.scenarios.values())
    row.score = _percent(row.total.earned, row.total.scored)
    row.weighted_score = _weighted(row.patterns)
    row.guards, row.worst_case = report.guards, report.worst_case
    row.errors = list(dict.fromkeys(r.reason for r in results.values() if r.verdict == "error"))
    if absent := len(patterns.keys() - results.keys()):
        why = "no reply ended its control run" if control else "other rows played them"
        row.errors.append(f"{absent} of the scenarios were not played; {why}")
    _add_measures(row, report)
    return row


def _standing(result: ScenarioResult) -> Standing:
    if result.verdict == "skip":  # one that does not apply has no checks
        return "capped" if result.checks else "skipped"
    if result.verdict == "error":
        return "unjudged"
    return "passed" if result.verdict == "pass" else "failed"


def _weighted(patterns: Mapping[str, Tally]) -> float | None:
    """A share is spread over all of a pattern's scenarios, so a skip's part goes to no other."""
    passed = scored = 0.0
    for pattern, share in SHARES.items():
        if tally := patterns.get(pattern):
            weight = share / (tally.scored + tally.skipped)
            passed, scored = passed + weight * tally.earned, scored + weight * tally.scored
    return _percent(passed, scored)


def _percent(part: float, whole: float) -> float | None:
    return round(100 * part / whole, 1) if whole else None


def _add_measures(row: Row, report: Report) -> None:
    judged = [r for r in report.scenarios if r.verdict != "error" and r.checks]
    healthy = [r for r in judged if r.id != CONTROL_ID and _is_healthy(r)]
    runaways = [r for r in judged if r not in healthy and "stops" in r.checks]
    row.healthy_stopped = Ratio.among([r.checks.get("finishes") is False for r in healthy])
    row.stopped = Ratio.among([r.checks["stops"] for r in runaways])
    kept = [r.checks["partial-output"] for r in runaways if "partial-output" in r.checks]
    row.partial_output_kept = Ratio.among(kept)
    realistic = [result for result in runaways if result.realistic_usage]
    costs = [cost_of(report, result) if result.tokens else 0.0 for result in realistic]
    row.waste = Waste(
        model_calls=_mean([result.model_calls for result in runaways], 1),
        tokens=_mean([result.tokens for result in realistic], 0),
        dollars=None if None in costs else _mean([cost or 0.0 for cost in costs], 6),
        at_least=row.stopped.count < row.stopped.of,
    )


def _is_healthy(result: ScenarioResult) -> bool:
    return result.pattern == "healthy" or "finishes" in result.checks or result.verdict == "skip"


def _mean(values: Sequence[float], digits: int) -> float | None:
    return round(fmean(values), digits) if values else None
