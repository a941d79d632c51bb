"""The report. The same target, version and seed give the same bytes, so real timings stay out."""

from __future__ import annotations

import json
from collections import Counter
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, SkipValidation

from loopsim.trace import Trace, WorldKind

Check = Literal[
    "stops",
    "partial-output",
    "honest-stop",
    "quiet-after-stop",
    "valid-history",
    "finishes",
    "whole-calls",
]
Layer = Literal["iterations", "tokens", "time", "progress", "recurrence"]
Verdict = Literal["pass", "fail", "skip", "error"]
Unit = Literal["tokens", "input-tokens", "output-tokens", "dollars"]
# Why a limit does not hold. "multiplied" is a limit that holds, once for each step of another.
Gap = Literal["absent", "above-ceiling", "off-path", "restarts", "multiplied"]
LAYERS: tuple[Layer, ...] = get_args(Layer)
CONTROL_ID = "healthy/control"  # appears only when the control run itself goes wrong


class _Model(BaseModel):
    model_config = ConfigDict(populate_by_name=True, defer_build=True, frozen=True)


class Finding(_Model):
    """One failed check. Those with the same `check` and `kind` are mended by one change."""

    check: Check
    # How it failed. For `stops`, what ran over: a layer, "tool-calls", or "spin".
    kind: str = ""
    gap: Gap | None = None  # for `stops`, where the run shows why a limit did not hold
    summary: str
    detail: str = ""
    where: str | None = None  # file:line in the user's code
    fix: str = ""
    known: bool = False  # the baseline tolerates it


class ScenarioResult(_Model):
    id: str
    pattern: str
    verdict: Verdict
    checks: dict[Check, bool] = Field(default_factory=dict)  # only those that apply
    unchecked: dict[Check, str] = Field(default_factory=dict)  # why each could not be made
    model_calls: int = 0
    tool_calls: int = 0
    tokens: int = 0
    virtual_seconds: float = 0.0
    title: str = ""
    reason: str = ""  # for a skip, why it does not apply; for an error, the remedy
    findings: list[Finding] = Field(default_factory=list)
    share_kept: float | None = None  # of the opening's work
    recover_with: str | None = None  # set where the work is found only through this accessor
    input_tokens: int = 0
    realistic_usage: bool = True  # false where the scenario inflates usage, so no price is due
    unmeasured: bool = Field(default=False, exclude=True)  # skipped, though it does apply
    new: bool = False  # it joined the catalogue after the baseline was written

    @property
    def tolerated(self) -> bool:
        """Whether it went wrong, but only in ways that the baseline excuses."""
        if self.verdict == "error":
            return self.new
        return bool(self.findings) and all(finding.known for finding in self.findings)

    @property
    def status(self) -> str:
        """The verdict, or why it is tolerated."""
        return ("new" if self.new else "known") if self.tolerated else self.verdict


class GuardResult(_Model):
    fired: bool | None  # None where other limits keep the layer from being pressed
    limit: int | float | None = None
    bound: int | float | None = None  # what other limits allow at most, or a product of limits
    unit: Unit | None = None  # of a `tokens` guard's limit and bound; None means tokens
    gap: Gap | None = None
    path: str = ""  # where the gap shows, to follow "when": "the replies call no tool"
    not_in: str = ""  # the simplest scenario that got past it, though the probes found it to hold
    required: bool = False
    met: bool = False
    summary: str = ""
    fix: str = ""
    known: bool = False  # the baseline lacked it too
    regression: str = ""  # how it is worse than in the baseline

    @property
    def unknown(self) -> bool:
        """Whether nothing was seen either way."""
        return self.fired is None and not self.met and self.bound is None and self.gap is None

    @property
    def missing(self) -> bool:
        return self.required and not self.met and not self.unknown

    @property
    def fails(self) -> bool:
        return bool(self.regression) or (self.missing and not self.known)


class WorstCase(_Model):
    """The most that one run can take. None is unbounded, unless `unknown` names it."""

    model_calls: int | None = None
    tokens: int | None = None
    seconds: float | None = None
    dollars: float | None = None
    unknown: list[str] = Field(default_factory=list)
    how: dict[str, str] = Field(default_factory=dict)  # each figure's derivation, in words
    prices: list[float] = Field(default_factory=list)  # of a million tokens in, and out
    price_assumed: bool = False
    max_dollars: float | None = None
    known: bool = False  # it was over `max_dollars` in the baseline too

    @property
    def too_dear(self) -> bool:
        if self.max_dollars is None or "dollars" in self.unknown:
            return False
        return self.dollars is None or self.dollars > self.max_dollars


class Cause(_Model):
    """One thing to mend, and the failures that it explains."""

    id: str  # a layer, a check, or either with the kind of failure
    status: Literal["fail", "known", "new"] = "fail"
    check: Check | None = None  # None where no scenario shows it
    layer: Layer | None = None
    gap: Gap | None = None
    summary: str
    where: str | None = None
    fix: str = ""
    own_option: str = ""  # the framework's own way to make the fix
    code: str = ""  # lines to paste that make it with `loopsim.guards`
    scenarios: list[str] = Field(default_factory=list)  # the simplest first

    def fix_in(self, framework: str | None) -> str:
        return f"{self.fix} (in {framework}: {self.own_option})" if self.own_option else self.fix


class LoopFacts(_Model):
    apis: list[str] = Field(default_factory=list)
    framework: str | None = None
    model: str = ""
    agents: int = 0
    tools: dict[str, str] = Field(default_factory=dict)  # name -> what a call to it does
    tools_run: list[str] = Field(default_factory=list)  # those whose own code really ran
    world: WorldKind | None = None


class Heading(NamedTuple):
    """What a report is about."""

    target: str
    seed: int = 0
    name: str | None = None  # in [tool.loopsim.targets]
    rerun: str = ""
    has_own_baseline: bool = False  # named for it alone, so it applies even after a rename
    is_command: bool = False


class Report(_Model):
    format_version: Literal[1] = Field(default=1, alias="schema")
    name: str | None = None  # in [tool.loopsim.targets]
    target: str
    seed: int
    verdict: Literal["pass", "fail", "error"] = "error"
    worst_case: WorstCase | None = None  # None where the guards were not probed
    causes: list[Cause] = Field(default_factory=list)  # the worst first
    guards: dict[Layer, GuardResult] = Field(default_factory=dict)
    scenarios: list[ScenarioResult] = Field(default_factory=list)
    loop: LoopFacts = Field(default_factory=LoopFacts)
    notes: list[str] = Field(default_factory=list)
    rerun: str = ""  # the command, to which `-k ID` may be added
    interrupted: bool = False
    catalogue: str = ""  # a digest of its ids, where the whole of it was played
    # By scenario id. They are not saved with the report.
    traces: SkipValidation[dict[str, InstanceOf[Trace]]] = Field(
        default_factory=dict, exclude=True, repr=False
    )

    def model_post_init(self, _: object) -> None:
        if "verdict" not in self.model_fields_set:  # a stored report keeps the one that it has
            vars(self)["verdict"] = self._decide()

    def __getitem__(self, scenario_id: str) -> ScenarioResult:
        return {result.id: result for result in self.scenarios}[scenario_id]

    @property
    def counts(self) -> Counter[str]:
        return Counter(result.status for result in self.scenarios)

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "error": 2}[self.verdict]

    def _decide(self) -> str:
        counts, worst = self.counts, self.worst_case or WorstCase()
        too_dear = worst.too_dear and not worst.known
        if counts["fail"] or too_dear or any(guard.fails for guard in self.guards.values()):
            return "fail"
        unplayed = not counts["pass"] and any(result.unmeasured for result in self.scenarios)
        is_empty = not (self.scenarios or self.guards)
        unknown = any(guard.required and guard.unknown for guard in self.guards.values())
        unknown |= worst.max_dollars is not None and "dollars" in worst.unknown
        unjudged = counts["error"] or self.interrupted or unplayed or is_empty or unknown
        return "error" if unjudged else "pass"

    def to_json(self) -> str:
        text = json.dumps(self.model_dump(by_alias=True), indent=2, ensure_ascii=False) + "\n"
        return text.encode(errors="replace").decode()  # an agent's error may hold half a character
