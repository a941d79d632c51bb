"""What every format says about a report, with failures that have one cause folded together."""

from __future__ import annotations

import shlex
from collections import defaultdict
from dataclasses import dataclass

from loopsim.messages import Usage
from loopsim.prices import price
from loopsim.units import counted, duration
from loopsim.verdict.report import CONTROL_ID, Finding, GuardResult, Report, ScenarioResult

# Where one of these shows a cause, it is the easiest to understand it by.
_PLAINEST = (
    "unbounded-retry/server-error",
    "endless-tools/fresh-arguments",
    "agent-chatter/no-stop-word",
    "tokens/bloated-results",
)


@dataclass(frozen=True)
class Cause:
    finding: Finding  # as the first of its scenarios shows it
    results: list[ScenarioResult]


def causes(report: Report, *, known: bool = False) -> list[Cause]:
    """Runaways first, since they matter most. `known` gives those that the baseline tolerates."""
    found: dict[tuple[str, str, str | None], Cause] = {}
    for result in sorted(report.scenarios, key=lambda result: result.id not in _PLAINEST):
        for finding in (each for each in result.findings if each.known == known):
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
    words = shlex.split(report.rerun)
    at = [*words, "--"].index("--")  # what follows is the command under test
    return shlex.join([*words[:at], "-k", result.id, *words[at:]])


def headline(report: Report) -> str:
    loop = report.loop
    parts = [report.name, report.target, loop.framework, " and ".join(loop.apis)]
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
    guards = report.guards.values()
    if missing := sum(guard.missing and not guard.known for guard in guards):
        parts.append(f"{counted(missing, 'required guard')} missing")
    if worse := sum(bool(guard.regression) for guard in guards):
        parts.append(f"{counted(worse, 'guard')} worse than in the baseline")
    if known := counts["known"] + sum(guard.missing and guard.known for guard in guards):
        parts.append(f"{counted(known, 'known failure')} tolerated")
    simulated = sum(result.virtual_seconds for result in report.scenarios)
    return f"{', '.join(parts)} · {duration(simulated)} simulated"


def guard_finding(guard: GuardResult) -> str:
    """What was found, and how that stands with the requirements and the baseline."""
    if guard.regression:
        return f"{guard.summary} ({guard.regression})"
    if guard.met or guard.fails or (guard.fired is None and not guard.required):
        return guard.summary
    return f"{guard.summary} ({'known from the baseline' if guard.required else 'not required'})"


def spent(report: Report, result: ScenarioResult) -> str:
    parts = [counted(result.model_calls, "model call"), counted(result.tool_calls, "tool call")]
    dollars = cost_of(report, result)
    parts.append(
        counted(result.tokens, "token")
        + (f" (${dollars:,.2f})" if dollars and dollars >= 0.01 else "")
    )
    return f"{', '.join(parts)}, {duration(result.virtual_seconds)}"


def recovery_notes(report: Report) -> list[str]:
    accessors = dict.fromkeys(r.recover_with for r in report.scenarios if r.recover_with)
    return [f"a stopped run does not hand its work back; recover it with {a}" for a in accessors]


def cost_of(report: Report, result: ScenarioResult) -> float | None:
    """Dollars at list price with no caching; None for an unknown model or inflated usage."""
    if not (result.realistic_usage and result.tokens and report.loop.model):
        return None
    # Priced as average calls, because some models charge more for one very large call.
    calls, taken_in = result.model_calls, result.input_tokens
    each = price(Usage(taken_in // calls, (result.tokens - taken_in) // calls), report.loop.model)
    return None if each is None else each * calls
