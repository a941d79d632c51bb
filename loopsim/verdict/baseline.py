"""An earlier JSON report, as the standard for this run: what failed then is tolerated now."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from loopsim.errors import UsageError
from loopsim.scenario.files import catalogue
from loopsim.units import amount, counted
from loopsim.verdict.report import (
    CONTROL_ID,
    GuardResult,
    Heading,
    Layer,
    Report,
    ScenarioResult,
    WorstCase,
)

MAX_FILE_BYTES = 20_000_000
_SCHEMA = 1
_ESTIMATED = ("tokens", "time")
_NOISE = 1.05  # how closely the probes bracket those limits
_REMEDY = "A baseline is a report from `loopsim run --json FILE`."

Results = list[ScenarioResult]
Guards = dict[Layer, GuardResult]


@dataclass(frozen=True)
class Baseline:
    reports: list[Report]

    @classmethod
    def load(cls, file: Path) -> Baseline:
        shown = f"The baseline {os.path.relpath(file)}"
        try:
            if file.stat().st_size > MAX_FILE_BYTES:
                raise UsageError(f"{shown} is larger than {MAX_FILE_BYTES:,} bytes. {_REMEDY}")
            data = json.loads(file.read_bytes())
        except OSError as error:
            raise UsageError(f"{shown} cannot be read: {error.strerror}. {_REMEDY}") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{shown} is not JSON ({error}). {_REMEDY}") from None
        _check_format(data, shown, several=True)
        return cls([_report(entry, shown) for entry in data.get("targets", [data])])

    def report_for(self, name: str | None, target: str, *, alone: bool) -> Report | None:
        """By name, else by target. With `alone`, a sole report matches even a renamed file."""
        # Two names may share a target and differ in their options, so neither speaks for the other.
        eligible = [old for old in self.reports if name is None or old.name in (name, None)]
        for found in (
            [old for old in eligible if name and old.name == name],
            [old for old in eligible if os.path.normpath(old.target) == os.path.normpath(target)],
            eligible if alone and len(self.reports) == 1 else [],
        ):
            if len(found) == 1:
                return found[0]
        return None

    def is_covered_by(self, reports: Sequence[Report], *, alone: bool) -> bool:
        """Whether these could replace it without a target or a guard going unwatched."""
        pairs = [(self.report_for(r.name, r.target, alone=alone), r) for r in reports]
        return all(
            any(match is old and _covers(new, old) for match, new in pairs) for old in self.reports
        )


def _covers(new: Report, old: Report) -> bool:
    # A run that measured the guards was a whole one, even if the catalogue has changed since.
    return bool(new.guards) or (
        not old.guards and {r.id for r in old.scenarios} <= {r.id for r in new.scenarios}
    )


def catalogue_digest() -> str:
    return f"{zlib.crc32(' '.join(sorted(each.id for each in catalogue())).encode()):08x}"


def _added_since(old: Report) -> set[str]:
    """The catalogue's scenarios that the release which wrote a whole report did not have."""
    if not old.guards or old.interrupted or old.catalogue == catalogue_digest():
        return set()
    listed = {result.id for result in old.scenarios}
    ours = {scenario.id for scenario in catalogue()}
    return ours - listed if ours & listed else set()


def held_against(
    baseline: Baseline,
    heading: Heading,
    scenarios: Results,
    guards: Guards,
    worst: WorstCase | None,
    *,
    stalled: bool,
) -> tuple[Results, Guards, WorstCase | None, list[str]]:
    """The results with what is known or new marked, guards that have got worse, and some notes.

    Errors stay errors. `stalled` says that the run got no further than its control run.
    """
    old = baseline.report_for(heading.name, heading.target, alone=heading.has_own_baseline)
    if old is None:
        note = "the baseline does not hold this target, so nothing is tolerated"
        return scenarios, guards, worst, [note]
    notes = [] if old.target == heading.target else [f"the baseline was made from {old.target}"]
    if stalled and [result.id for result in old.scenarios] != [CONTROL_ID]:
        return scenarios, guards, worst, notes  # whatever held then has gone untested
    failed = {
        (result.id, check)
        for result in old.scenarios
        for check, held in result.checks.items()
        if result.verdict == "fail" and not held
    }
    known_ids = {scenario_id for scenario_id, _ in failed}
    mended = sum(result.verdict == "pass" and result.id in known_ids for result in scenarios)
    guards = dict(guards)
    had_breaker = "recurrence" in old.guards and old.guards["recurrence"].fired
    if had_breaker and _was_measured("iterations", guards, scenarios):
        gone = GuardResult(fired=None, summary="not measured: this is no longer a review loop")
        guards.setdefault("recurrence", gone)
    for layer, guard in guards.items():
        if _was_measured(layer, old.guards, old.scenarios) and _was_measured(
            layer, guards, scenarios
        ):
            before = old.guards[layer]
            held = bool(before.met or before.not_in or (before.fired and not before.gap))
            mended += guard.met and not held
            regression = _regression(layer, before, guard, _price_rise(old.worst_case, worst))
            guards[layer] = guard.model_copy(update={"known": not held, "regression": regression})
    if mended:
        notes.append(
            f"{counted(mended, 'known problem')} mended; write the baseline again with --json "
            "to keep it so"
        )
    if worst and old.worst_case and old.worst_case.too_dear:
        worst = worst.model_copy(update={"known": True})
    added = _added_since(old)
    marked = [_with_known(result, failed, new=result.id in added) for result in scenarios]
    if new := sum(result.status == "new" for result in marked):
        notes.append(
            f"{counted(new, 'new scenario')} did not pass, which is tolerated; write the baseline "
            "again with --json"
        )
    return marked, guards, worst, notes


def _with_known(
    result: ScenarioResult, failed: Set[tuple[str, str]], *, new: bool
) -> ScenarioResult:
    findings = [
        finding.model_copy(update={"known": new or (result.id, finding.check) in failed})
        for finding in result.findings
    ]
    return result.model_copy(update={"findings": findings, "new": new})


def _was_measured(layer: Layer, guards: Guards, scenarios: Results) -> bool:
    if (guard := guards.get(layer)) is None:
        return False
    troubled = any(result.id in (CONTROL_ID, f"guard/{layer}") for result in scenarios)
    return guard.fired is not None or guard.bound is not None or not troubled


def _price_rise(before: WorstCase | None, now: WorstCase | None) -> float:
    pairs = zip(before.prices, now.prices, strict=False) if before and now else ()
    return max([1.0, *(new / old for old, new in pairs if old)])


def _regression(layer: Layer, before: GuardResult, now: GuardResult, price_rise: float) -> str:
    if not before.fired or before.limit is None:
        return ""
    if now.fired and (before.unit == "dollars") != (now.unit == "dollars"):
        return ""  # only a price could compare the two, and prices must not break a baseline
    was = amount(layer, before.limit, before.unit)
    # Tighter limits elsewhere can hide a guard, which is no loss while they hold the run as short.
    reach = now.limit if now.fired else now.bound
    # Dollars are worked out from the tokens that they buy, so they may rise with the price list.
    slack = (_NOISE if layer in _ESTIMATED else 1) * (price_rise if now.unit == "dollars" else 1)
    if reach is not None and reach <= before.limit * slack:
        return ""
    if now.fired and reach is not None:
        return f"raised from {was} to {amount(layer, reach, now.unit)}"
    return f"lost: in the baseline it stopped the run at {was}"


def _check_format(data: Any, shown: str, *, several: bool = False) -> None:
    version = data.get("schema") if isinstance(data, dict) else None
    if type(version) is int and version != _SCHEMA:
        raise UsageError(
            f"{shown} has schema {version}, and this loopsim reads schema {_SCHEMA}. "
            "Upgrade loopsim, or write the baseline again."
        )
    if type(version) is not int or not (
        (several and isinstance(data["targets"], list) and data["targets"])
        if "targets" in data
        else data.keys() >= {"guards", "scenarios"}
    ):
        raise UsageError(f"{shown} is in an unknown format. {_REMEDY}")


def _report(data: Any, shown: str) -> Report:
    _check_format(data, shown)
    try:
        return Report.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise UsageError(f"{shown} is damaged at {place}: {problem['msg']}. {_REMEDY}") from None
