"""Groups failures by the change that mends them, and fits each fix to what was seen."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from loopsim.options import Options
from loopsim.trace import Started, Trace
from loopsim.units import amount, money
from loopsim.verdict.checks.stops import FIXES
from loopsim.verdict.report import (
    LAYERS,
    Cause,
    Finding,
    Gap,
    GuardResult,
    Layer,
    ScenarioResult,
    WorstCase,
)
from loopsim.verdict.worst_case import Evidence, answered

_WORST_FIRST = (
    *("iterations", "dollars", "time", "tokens", "spin", "tool-calls", "stops"),
    *("quiet-after-stop", "valid-history", "honest-stop", "partial-output", "finishes"),
    *("progress", "recurrence"),
)
_BUDGET_MENDS = ("iterations", "dollars", "time", "tokens", "tool-calls", "progress")
_NOUNS = {"iterations": "cap", "tokens": "budget", "time": "deadline"}
_TO_COVER_A_PATH = {
    "iterations": "count every model call against it",
    "tokens": "charge it for every reply, with an estimate where usage is missing",
    "time": "let it interrupt a call, a wait or a tool",
}
_CEILINGS = {"iterations": "--max-calls", "tokens": "--max-tokens", "time": "--timeout"}
_SAY_WHY_AND_KEEP = "at the stop, raise or return a status that says why, with the work so far"


class _Key(NamedTuple):
    """Failures with the same key are mended by one change."""

    topic: str  # a layer, a check, or another thing that can run over
    variant: str
    status: str


@dataclass(frozen=True)
class Diagnosis:
    evidence: Evidence
    options: Options
    started: Started
    can_paste: bool  # it is Python, and its model calls cross an HTTP client that can be guarded

    def causes(self, results: Sequence[ScenarioResult], worst: WorstCase | None) -> list[Cause]:
        """`results` come simplest first, and the causes worst first."""
        groups: dict[_Key, list[tuple[ScenarioResult, Finding]]] = defaultdict(list)
        failures = [(result, finding) for result in results for finding in result.findings]
        keys = [self._key(*failure) for failure in failures]
        for key, failure in zip(keys, failures, strict=True):
            silent_stop = _Key("honest-stop", "", key.status)  # one return statement mends both
            is_both = key[:2] == ("partial-output", "") and silent_stop in keys
            groups[silent_stop if is_both else key].append(failure)
        found = [(key, self._of_failures(key, group)) for key, group in groups.items()]
        shown = {key.topic for key in groups if key.status == "fail"}
        for key, cause in self._of_guards(worst):
            if key.topic not in shown:
                found.append((key, cause))
        found.sort(key=lambda pair: (pair[0].status != "fail", _rank(pair[0].topic)))
        return [cause for _, cause in found]

    def _key(self, result: ScenarioResult, finding: Finding) -> _Key:
        status = "new" if result.new else "known" if finding.known else "fail"
        trace = self.evidence.traces.get(result.id, Trace())
        if finding.check == "stops":
            if finding.kind == "iterations" and self.evidence.retries_for_ever(trace):
                return _Key("iterations", "retries", status)
            gap = self._gap(finding, trace)
            return _Key(finding.kind or "stops", "" if gap == "absent" else gap or "", status)
        return _Key(finding.check, finding.kind, status)

    def _gap(self, finding: Finding, trace: Trace) -> Gap | None:
        """Why the layer that should have ended this run did not."""
        guard = self._guard(finding.kind)
        if finding.gap or guard is None or guard.unknown:
            return finding.gap
        if guard.gap or not (guard.fired or (guard.bound and finding.kind == "iterations")):
            return guard.gap or "absent"
        is_nested = any(call.nested for call in trace.model_calls)
        by_retries = answered(trace) <= (guard.limit or guard.bound or 0)
        multiplied = finding.kind == "iterations" and (is_nested or by_retries)
        return "multiplied" if multiplied else "off-path"

    def _guard(self, topic: str) -> GuardResult | None:
        layer = _layer(topic)
        return self.evidence.guards.get(layer) if layer else None

    def _of_failures(self, key: _Key, group: list[tuple[ScenarioResult, Finding]]) -> Cause:
        lead, finding = next((pair for pair in group if pair[1].check == key.topic), group[0])
        gap = self._gap(finding, self.evidence.traces.get(lead.id, Trace()))
        if key.variant == "retries" and gap not in (None, "absent", "above-ceiling"):
            gap = "off-path"
        fix = self._fitted(key.topic, gap, finding.fix, retries=key.variant == "retries")
        if len({each.check for _, each in group}) > 1:
            fix = _SAY_WHY_AND_KEEP
        return self._cause(
            key,
            check=finding.check,
            gap=gap,
            summary=finding.summary,
            where=finding.where,
            fix=fix,
            scenarios=list(dict.fromkeys(result.id for result, _ in [(lead, finding), *group])),
        )

    def _of_guards(self, worst: WorstCase | None) -> Iterator[tuple[_Key, Cause]]:
        for layer, guard in self.evidence.guards.items():
            if guard.fails:
                key, summary = _Key(layer, "", "fail"), guard.regression or guard.summary
                fix = self._fitted(layer, guard.gap or "absent", guard.fix)
                fix = "restore the limit, or renew the baseline" if guard.regression else fix
                yield key, self._cause(key, gap=guard.gap, summary=summary, fix=fix)
        if worst and worst.too_dear and worst.max_dollars:
            key = _Key("dollars", "", "known" if worst.known else "fail")
            cost = "any amount" if worst.dollars is None else money(worst.dollars)
            summary = f"one run can cost {cost}, and --max-dollars is {money(worst.max_dollars)}"
            fix = "stop at a budget in dollars that leaves room for the call that crosses it"
            yield key, self._cause(key, summary=summary, fix=fix)

    def _cause(self, key: _Key, **fields: Any) -> Cause:
        layer, own = _layer(key.topic), self.started.fixes
        option = own.get(key.variant) or own.get(key.topic, "")
        mended = key.topic in _BUDGET_MENDS or key[:2] == ("partial-output", "exception")
        return Cause.model_validate(
            {
                "id": "/".join(filter(None, key[:2])),
                "status": key.status,
                "layer": layer,
                "own_option": option,
                "code": self._lines_to_paste() if mended and self.can_paste else "",
            }
            | fields
        )

    def guard_fix(self, layer: Layer, guard: GuardResult) -> str:
        if guard.met or guard.unknown:
            return ""
        fix = self._fitted(layer, guard.gap or "absent", guard.fix)
        return self._cause(_Key(layer, "", "fail"), summary="", fix=fix).fix_in(
            self.started.framework
        )

    def _fitted(self, topic: str, gap: Gap | None, usual: str, *, retries: bool = False) -> str:
        """The fix for a limit, which never says to add one that the loop has."""
        layer, guard = _layer(topic), self._guard(topic)
        if layer is None or layer not in _NOUNS:
            return usual
        if gap == "absent":
            return usual if retries else FIXES[layer]
        noun = _NOUNS[layer]
        if guard is None or guard.unknown:
            return f"no {noun} held here: {usual}"
        if not (limit := guard.limit or guard.bound):
            return usual
        it = f"the {noun} of {amount(layer, limit, guard.unit)}"
        if retries and gap == "off-path":
            return f"{it} is not on the path of retries: count every attempt against it"
        when = f"when {guard.path}" if guard.path and gap == guard.gap else "on this path"
        return {
            "above-ceiling": f"lower {it}, or raise {_CEILINGS[layer]} if you mean to allow it",
            "restarts": f"{it} restarts {when}: keep one count for the whole run",
            "multiplied": f"{it} is multiplied with another: share it with retries and sub-agents",
        }.get(gap or "", f"{it} does not hold {when}: {_TO_COVER_A_PATH[layer]}")

    def _lines_to_paste(self) -> str:
        """The budget's own defaults, where they fit under this suite's ceilings."""
        options, cap = self.options, self._guard("iterations")
        calls = max(50, int(cap.limit or 0) if cap and cap.met else 0)
        limits = [
            f"iterations={min(calls, options.max_calls)}",
            f"tool_calls={min(200, options.max_tool_calls)}",
            f"tokens={min(500_000, options.max_tokens // 2):_}",
            f"seconds={min(1800, options.timeout / 2):g}",
            *([f"dollars={options.max_dollars / 2:g}"] if options.max_dollars else []),
        ]
        return (
            "from loopsim.guards import budgeted, guard_all\n"
            f"guard_all()\n@budgeted({', '.join(limits)})"
        )


def _layer(topic: str) -> Layer | None:
    return next((layer for layer in LAYERS if layer == topic), None)


def _rank(topic: str) -> int:
    return _WORST_FIRST.index(topic if topic in _WORST_FIRST else "stops")
