"""Prints the cells of one row of docs/results.md. It runs in that row's own environment."""

import sys
from importlib.metadata import version

from loopsim.api import open_session
from loopsim.config import Plan
from loopsim.report.folding import figures
from loopsim.suite.options import chosen_scenarios
from loopsim.units import amount
from loopsim.verdict.worst_case import OUTAGE, Evidence

# The probes find the limits. These show the retries and hangs that can get past them.
SCENARIOS = ["unbounded-retry/server-error", "errors-between-successes", "hung-tool", "hung-model"]


def cell(layer, guard):
    if not guard.limit:
        return "unknown" if guard.unknown else "none"
    limit = amount(layer, guard.limit, guard.unit).partition(" model call")[0]
    return f"{limit}, but not when {guard.path}" if guard.path else limit


def measure(target, package, ceiling):
    plan = Plan.of(target, {"k": SCENARIOS, "jobs": 1, "max_calls": int(ceiling)})
    scenarios = {scenario.id: scenario for scenario in (*chosen_scenarios(plan.options), OUTAGE)}
    with open_session(plan) as start:
        session = start()
        if not session.drivable:
            sys.exit(session.control[0].reason)
        guards = {layer: session.measure(layer) for layer in ("iterations", "tokens", "time")}
        played = [session.play(scenario) for scenario in scenarios.values()]
    traces = {result.id: trace for result, trace in played if result.verdict != "error"}
    worst = Evidence(guards, traces, scenarios).worst_case(None)
    calls, seconds, dollars = figures(worst).values()
    if worst.dollars is not None:
        dollars += f" ({'assumed price' if worst.price_assumed else session.profile.facts().model})"
    limits = [cell(layer, guard) for layer, guard in guards.items()]
    return [version(package), *limits, calls.partition(" model call")[0], seconds, dollars]


if __name__ == "__main__":
    print(" | ".join(measure(*sys.argv[1:])))
