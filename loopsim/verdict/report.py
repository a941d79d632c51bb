"""The report. The same target, version and seed give the same bytes, so real timings stay out."""

from __future__ import annotations

import json
from collections import Counter
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, SkipValidation

from loopsim.trace import Trace

Check = Literal[
    "stops", "partial-output", "honest-stop", "quiet-after-stop", "valid-history", "finishes"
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
    known: bool = False  # it failed in the baseline too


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

    @property
    def tolerated(self) -> bool:
        """Whether it failed, but only in checks that failed in the baseline too."""
        return bool(self.findings) and all(finding.known for finding in self.findings)


class GuardResult(_Model):
    fired: bool | None  # None where other limits keep the layer from being pressed
    limit: int | float | None = None
    bound: int | float | None = None  # what other limits allow at most, or a product of limits
    unit: Unit | None = None  # of a `tokens` guard's limit and bound; None means tokens
    gap: Gap | None = None
    path: str = ""  # where the gap shows, to follow "when": "the replies call no tool"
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


class LoopFacts(_Model):
    apis: list[str] = Field(default_factory=list)
    framework: str | None = None
    model: str = ""
    agents: int = 0
    tools: dict[str, str] = Field(default_factory=dict)  # name -> what a call to it does


class Heading(NamedTuple):
    """What a report is about."""

    target: str
    seed: int = 0
    name: str | None = None  # in [tool.loopsim.targets]
    rerun: str = ""
    has_own_baseline: bool = False  # named for it alone, so it applies even after a rename


class Report(_Model):
    format_version: Literal[1] = Field(default=1, alias="schema")
    name: str | None = None  # in [tool.loopsim.targets]
    target: str
    seed: int
    verdict: Literal["pass", "fail", "error"] = "error"
    guards: dict[Layer, GuardResult] = Field(default_factory=dict)
    scenarios: list[ScenarioResult] = Field(default_factory=list)
    loop: LoopFacts = Field(default_factory=LoopFacts)
    notes: list[str] = Field(default_factory=list)
    rerun: str = ""  # the command, to which `-k ID` may be added
    interrupted: bool = False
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
        """By verdict, with the failures that a baseline tolerates apart as `known`."""
        return Counter("known" if r.tolerated else r.verdict for r in self.scenarios)

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "error": 2}[self.verdict]

    def _decide(self) -> str:
        counts = self.counts
        if counts["fail"] or any(guard.fails for guard in self.guards.values()):
            return "fail"
        unplayed = not counts["pass"] and any(result.unmeasured for result in self.scenarios)
        is_empty = not (self.scenarios or self.guards)
        unknown = any(guard.required and guard.unknown for guard in self.guards.values())
        unjudged = counts["error"] or self.interrupted or unplayed or is_empty or unknown
        return "error" if unjudged else "pass"

    def to_json(self) -> str:
        text = json.dumps(self.model_dump(by_alias=True), indent=2, ensure_ascii=False) + "\n"
        return text.encode(errors="replace").decode()  # an agent's error may hold half a character
