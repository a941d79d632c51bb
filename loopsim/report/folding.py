"""What every format says about a report, with failures that have one cause folded together."""

from __future__ import annotations

import shlex
from collections import defaultdict
from dataclasses import dataclass

from loopsim.verdict.report import CONTROL_ID, Finding, Report, ScenarioResult
from loopsim.verdict.units import counted, duration


@dataclass(frozen=True)
class Cause:
    finding: Finding  # as the first of its scenarios shows it
    results: list[ScenarioResult]


def causes(report: Report) -> list[Cause]:
    """Runaways first, since they matter most."""
    found: dict[tuple[str, str, str | None], Cause] = {}
    for result in report.scenarios:
        for finding in result.findings:
            own = finding.fix if finding.check == "finishes" else ""
            key = (finding.summary, own, finding.where)
            found.setdefault(key, Cause(finding, [])).results.append(result)
    return sorted(found.values(), key=lambda cause: cause.finding.check != "stops")


def by_reason(report: Report, verdict: str) -> dict[str, list[ScenarioResult]]:
    found = defaultdict(list)
    for result in report.scenarios:
        if result.verdict == verdict:
            found[result.reason].append(result)
    return found


def rerun_command(report: Report, result: ScenarioResult) -> str:
    if result.id == CONTROL_ID or result.pattern == "guard":
        return report.rerun
    command, dashes, program = report.rerun.partition(" -- ")
    return f"{command} -k {shlex.quote(result.id)}{dashes}{program}"


def headline(report: Report) -> str:
    loop = report.loop
    parts = [report.target, loop.framework, " and ".join(loop.apis)]
    if loop.agents > 1:
        parts.append(counted(loop.agents, "agent"))
    if loop.tools:
        kinds = list(loop.tools.values())
        counts = ", ".join(f"{kinds.count(kind)} {kind}" for kind in sorted(set(kinds)))
        parts.append(
            f"{counted(len(kinds), 'tool')}, {'all faked' if set(kinds) == {'fake'} else counts}"
        )
    return " · ".join(filter(None, [*parts, f"seed {report.seed}"]))


def tally(report: Report) -> str:
    counts = report.counts
    parts = [f"{counts['pass']} passed", f"{counts['fail']} failed", f"{counts['skip']} skipped"]
    if counts["error"]:
        parts.append(f"{counts['error']} could not be judged")
    if missing := sum(guard.missing for guard in report.guards.values()):
        parts.append(f"{counted(missing, 'required guard')} missing")
    simulated = sum(result.virtual_seconds for result in report.scenarios)
    return f"{', '.join(parts)} · {duration(simulated)} simulated"


def recovery_notes(report: Report) -> list[str]:
    accessors = dict.fromkeys(r.recover_with for r in report.scenarios if r.recover_with)
    return [f"a stopped run does not hand its work back; recover it with {a}" for a in accessors]
