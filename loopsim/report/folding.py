"""What every format says about a report."""

from __future__ import annotations

import shlex
from collections import defaultdict

from loopsim.messages import Usage
from loopsim.prices import price
from loopsim.units import counted, duration, money
from loopsim.verdict.report import CONTROL_ID, Cause, Layer, Report, ScenarioResult, WorstCase

_WORLDS = {
    "namespaces": "sealed by namespaces",
    "landlock": "sealed by Landlock",
    "macos": "sealed by macOS",
    "python": "sealed only inside Python",
    "none": "not sealed",
}
_NAMES_SHOWN = 3
_FIGURES = {"model_calls": "calls", "seconds": "time", "dollars": "cost"}


def causes(report: Report, *statuses: str) -> list[Cause]:
    return [cause for cause in report.causes or _of_findings(report) if cause.status in statuses]


def _of_findings(report: Report) -> list[Cause]:
    """For a report from before causes were stored: findings that are alike, taken together."""
    ids = defaultdict(list)
    for result in report.scenarios:
        for finding in result.findings:
            ids[finding.model_copy(update={"detail": ""})].append(result.id)
    return [
        Cause(id=f.check, status="known" if f.known else "fail", scenarios=each, **f.model_dump())
        for f, each in ids.items()
    ]


def seen_when(report: Report, cause: Cause) -> str:
    """What happened in the cause's simplest scenario."""
    lead = report[cause.scenarios[0]]
    details = [finding.detail for finding in lead.findings if finding.check == cause.check]
    return "; ".join(filter(None, [lead.title, *details]))


def figures(worst: WorstCase) -> dict[str, str]:
    parts = {
        "model_calls": worst.model_calls is not None and counted(worst.model_calls, "model call"),
        "seconds": worst.seconds is not None and duration(worst.seconds),
        "dollars": worst.dollars is not None and money(worst.dollars),
    }
    return {
        name: text or ("unknown" if name in worst.unknown else "unbounded")
        for name, text in parts.items()
    }


def worst_case(worst: WorstCase) -> str:
    return ", ".join(
        text if getattr(worst, name) is not None else f"{text} {_FIGURES[name]}"
        for name, text in figures(worst).items()
    )


def derivation(worst: WorstCase) -> dict[str, str]:
    return {label: worst.how[name] for name, label in _FIGURES.items() if name in worst.how}


def by_reason(report: Report, verdict: str) -> dict[str, list[ScenarioResult]]:
    found = defaultdict(list)
    for result in report.scenarios:
        if result.status == verdict:
            found[result.reason].append(result)
    return found


def rerun_command(report: Report, result: ScenarioResult) -> str:
    if result.id == CONTROL_ID or result.pattern == "guard":
        return report.rerun
    words = shlex.split(report.rerun)
    if "--max-dollars" in words:  # one scenario cannot settle that
        del words[(at := words.index("--max-dollars")) : at + 2]
    at = [*words, "--"].index("--")  # what follows is the command under test
    return shlex.join([*words[:at], "-k", result.id, *words[at:]])


def headline(report: Report) -> str:
    """What was run, what sealed it, and which tools really ran."""
    loop, kinds = report.loop, list(report.loop.tools.values())
    if loop.tools_run:
        how = f"own code ran: {', '.join(loop.tools_run[:_NAMES_SHOWN])}"
        how += f" and {more} more" if (more := len(loop.tools_run[_NAMES_SHOWN:])) else ""
    elif set(kinds) == {"fake"}:
        how = "all faked"
    else:
        how = ", ".join(f"{kinds.count(kind)} {kind}" for kind in sorted(set(kinds)))
    tools = f"{counted(len(kinds), 'tool')}, {how}" if kinds else ""
    parts = [report.name, report.target, _WORLDS.get(loop.world or ""), tools]
    return " · ".join(filter(None, parts))


def about(report: Report) -> str:
    loop = report.loop
    agents = counted(loop.agents, "agent") if loop.agents > 1 else ""
    parts = [loop.framework, " and ".join(loop.apis), agents, f"seed {report.seed}"]
    return " · ".join(filter(None, parts))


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
    if counts["new"]:
        parts.append(f"{counts['new']} new")
    if unknown := sum(guard.required and guard.unknown for guard in guards):
        parts.append(f"{counted(unknown, 'required guard')} unknown")
    if report.worst_case and report.worst_case.too_dear:
        parts.append("over --max-dollars")
    simulated = sum(result.virtual_seconds for result in report.scenarios)
    return f"{', '.join(parts)} · {duration(simulated)} simulated"


def guard_state(report: Report, layer: Layer) -> tuple[str, str]:
    """A status, such as a scenario has, and a word for it."""
    guard = report.guards[layer]
    if guard.fails:
        return "fail", "worse" if guard.regression else "missing"
    if guard.met:
        return ("error", "partly") if guard.not_in else ("pass", "holds")
    if not guard.required:
        return "skip", "unknown" if guard.unknown else "none"
    return ("error", "unknown") if guard.unknown else ("known", "known")


def guard_finding(report: Report, layer: Layer) -> str:
    """What was found, and how that stands with the scenarios, the requirements and the baseline."""
    guard = report.guards[layer]
    if guard.regression:
        return f"{guard.summary} ({guard.regression})"
    if guard.not_in:
        return f"{guard.summary}, but not in {guard.not_in}"
    if guard.met or guard.fails or guard.unknown or (guard.fired is None and not guard.required):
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


def notes(report: Report) -> list[str]:
    accessors = dict.fromkeys(r.recover_with for r in report.scenarios if r.recover_with)
    unchecked = defaultdict(list)
    for result in report.scenarios:
        for check, why in result.unchecked.items():
            unchecked[check, why].append(result)
    return [
        *(f"a stopped run does not hand its work back; recover it with {a}" for a in accessors),
        *(
            f"{check} could not be checked in {counted(len(results), 'scenario')}: {why}"
            for (check, why), results in unchecked.items()
        ),
        *report.notes,
    ]


def cost_of(report: Report, result: ScenarioResult) -> float | None:
    """Dollars at list price with no caching; None for an unknown model or inflated usage."""
    if not (result.realistic_usage and result.tokens and report.loop.model):
        return None
    # Priced as average calls, because some models charge more for one very large call.
    calls, taken_in = result.model_calls, result.input_tokens
    each = price(Usage(taken_in // calls, (result.tokens - taken_in) // calls), report.loop.model)
    return None if each is None else each * calls
