"""A report as test cases, one for each guard and scenario, for JUnit and for pytest."""

from __future__ import annotations

from dataclasses import dataclass

from loopsim.report.folding import guard_finding, rerun_command, spent, worst_case
from loopsim.verdict.report import Layer, Report, ScenarioResult, WorstCase


@dataclass(frozen=True)
class Case:
    id: str
    status: str  # a verdict, or "known" or "new" for a failure that the baseline tolerates
    message: str = ""
    detail: str = ""


def cases(report: Report) -> list[Case]:
    guards = [guard_case(report, layer) for layer in report.guards]
    scenarios = [scenario_case(report, result) for result in report.scenarios]
    # A probe that could not be judged is among the scenarios, where it replaces its guard.
    found = list({case.id: case for case in (*guards, *scenarios)}.values())
    if report.worst_case and report.worst_case.max_dollars:
        found.append(cost_case(report.worst_case))
    if report.verdict == "error" and all(case.status != "error" for case in found):
        why = "the run was interrupted" if report.interrupted else "every scenario was skipped"
        found.append(Case("loopsim/run", "error", why))
    return found


def cost_case(worst: WorstCase) -> Case:
    over = "known" if worst.known else "fail"
    status = "error" if "dollars" in worst.unknown else over if worst.too_dear else "pass"
    message = f"the worst case of one run is {worst_case(worst)}"
    return Case("guard/dollars", status, message, worst.how["dollars"])


def guard_case(report: Report, layer: Layer) -> Case:
    guard = report.guards[layer]
    lacking = "error" if guard.unknown else "known"
    status = "pass" if guard.met else lacking if guard.required else "skip"
    found = guard_finding(report, layer)
    lines = [f"fix: {guard.fix}" if guard.fix else "", f"rerun: {report.rerun}"]
    if guard.fails:
        return Case(f"guard/{layer}", "fail", found, "\n".join(filter(None, lines)))
    return Case(f"guard/{layer}", status, found)


def scenario_case(report: Report, result: ScenarioResult) -> Case:
    if result.verdict in ("pass", "skip"):
        return Case(result.id, result.verdict, result.reason)
    shown = [finding for finding in result.findings if finding.known == result.tolerated]
    lines = [result.title]
    for finding in shown:
        lines += [f"{finding.check}: {finding.detail}" if finding.detail else ""]
        lines += [f"at: {finding.where}" if finding.where else ""]
        lines += [f"fix: {finding.fix}" if finding.fix else ""]
    lines += [f"by then: {spent(report, result)}" if shown else ""]
    lines += [f"rerun: {rerun_command(report, result)}"]
    message = "; ".join(f"{finding.check}: {finding.summary}" for finding in shown)
    detail = "\n".join(filter(None, dict.fromkeys(lines)))
    return Case(
        result.id, result.status, message or f"could not be judged: {result.reason}", detail
    )
