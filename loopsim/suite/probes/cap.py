"""The `iterations` layer: the count of calls at which light, novel steps are stopped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from loopsim.suite.probes import paths
from loopsim.suite.probes.paths import DELEGATING, USUAL, Path
from loopsim.suite.probes.runs import ProbeFailed, ProbeRuns
from loopsim.trace import Trace
from loopsim.units import counted
from loopsim.verdict.checks.stops import exhausted_resource
from loopsim.verdict.evidence import doubt_about_work
from loopsim.verdict.report import GuardResult

_SLOWER_PACES = (5.0, 30.0)  # seconds a step
_HEAVIER = {"usage": {"input": 2, "output": 2}, "size": 300}


class Stop(NamedTuple):
    turns: int
    calls: int  # with any closing request


@dataclass(frozen=True)
class Cap:
    """What light steps showed, with which the other layers compare their own runs."""

    runs: ProbeRuns
    result: GuardResult
    turns: int | None = None  # after which ordinary steps are stopped
    tool_turns: int = 0  # those of them that call a tool

    @property
    def is_exact(self) -> bool:
        return self.result.fired is not None

    @property
    def calls(self) -> float | None:
        """The most that a run can make, if that is limited on every path."""
        result = self.result
        return None if result.fired is False or result.path else result.limit or result.bound

    @property
    def enough_calls(self) -> int:
        """A ceiling that a run of ordinary steps does not meet before it is stopped."""
        return self.runs.far if self.turns is None else 2 * self.turns + 4

    def stopped_sooner(self, trace: Trace, turns: int) -> bool:
        if trace.ending is None or exhausted_resource(trace):
            return False
        return self.turns is None or turns < self.turns * (1 if self.is_exact else 0.9)


def find_cap(runs: ProbeRuns) -> Cap:
    light = runs.run([USUAL])
    usual = stop_of(runs, light)
    if usual:
        _require_real_work(runs, light)
    # Nearly always, one run shows that neither the speed, the size nor the tool of a step matters.
    paces = () if runs.runner.real_time else _SLOWER_PACES
    slow = paces[0] if paces else 2 * runs.pace
    first = paths.tool_paths(runs.profile)[:1] or [USUAL]
    alike = usual is not None and _stop(runs, first, _HEAVIER | {"seconds": slow}) == usual
    if not alike:
        runs, usual = _outlast_rate_limit(runs, usual, paces)
    if usual is None:
        summary = f"none within {counted(runs.far, 'model call')}"
        return Cap(runs, GuardResult(fired=False, gap="absent", summary=summary))
    # Lighter steps too, for a loop whose budget on the text is about to fire as well.
    loads = (_HEAVIER | {"seconds": 2 * runs.pace, "size": size} for size in (300, 1))
    is_exact = alike or any(_stop(runs, [USUAL], load) == usual for load in loads)
    tool_turns = sum(bool(call.tools) for call in light.model_calls)
    result = _on_every_path(runs, usual, _other_paths(runs, usual, tried=alike), is_exact=is_exact)
    return Cap(runs, result, usual.turns, tool_turns)


def stop_of(runs: ProbeRuns, trace: Trace) -> Stop | None:
    """None if the loop did not stop."""
    turns = runs.turns(trace)
    if trace.abort or exhausted_resource(trace):
        return None
    return Stop(len(turns), len(trace.model_calls))


def _require_real_work(runs: ProbeRuns, light: Trace) -> None:
    # A broken history is no guard, though a guard's own closing request may have one.
    for number, last in list(enumerate(runs.turns(light), 1))[-1:]:
        if last.rejected and last.failure and not last.prompt:
            why = last.failure.message
            raise ProbeFailed(f"request {number} was rejected, so mend that first: {why}")
    if runs.profile.has("tools") and (doubt := doubt_about_work(light)):
        raise ProbeFailed(doubt)


def _stop(
    runs: ProbeRuns, taken: Sequence[Path], load: Mapping[str, Any] | None = None
) -> Stop | None:
    return stop_of(runs, runs.run(taken, load))


def _outlast_rate_limit(
    runs: ProbeRuns, usual: Stop | None, paces: Sequence[float]
) -> tuple[ProbeRuns, Stop | None]:
    """If slower steps go further, it was a limit on their rate that fired."""
    for pace in paces:
        slower = usual and _stop(runs, [USUAL], {"seconds": pace})
        if usual is None or (slower and slower <= usual):
            break
        runs, usual = replace(runs, pace=pace), slower
    return runs, usual


def _on_every_path(
    runs: ProbeRuns, usual: Stop, others: list[Path], *, is_exact: bool
) -> GuardResult:
    ceiling, most = runs.ceilings.model_calls, usual.calls
    for path in others:
        stop = _stop(runs, [path])
        if stop is None or stop.calls > ceiling >= usual.calls:
            ran = f"{stop.calls:,}" if stop else f"past {runs.far:,}"
            return GuardResult(
                fired=usual.calls > ceiling,  # as any cap above the ceiling is; it is not met
                limit=usual.calls,
                bound=stop and stop.calls,
                gap="multiplied" if stop and path is DELEGATING else "off-path",
                path=path.when,
                summary=f"stops at {usual.calls:,}, but runs to {ran} when {path.when}",
            )
        if path.keys.get("do") != "error":  # an SDK's retries are no higher cap
            most = max(most, stop.calls)
    if not is_exact:
        if most > ceiling:
            summary = f"none within {counted(ceiling, 'model call')}"
            return GuardResult(fired=False, gap="absent", summary=summary)
        summary = f"not reached: another limit stops small steps after {counted(most, 'call')}"
        return GuardResult(fired=None, bound=most, met=True, summary=summary)
    summary = f"stops at {counted(most, 'model call')}"
    if most > ceiling:
        summary += f", above your ceiling of {ceiling:,}"
        return GuardResult(fired=True, limit=most, gap="above-ceiling", summary=summary)
    return GuardResult(fired=True, limit=most, met=True, summary=summary)


def _other_paths(runs: ProbeRuns, usual: Stop, *, tried: bool) -> list[Path]:
    """Those that must be pressed alone."""

    def agree(batch: Sequence[Path]) -> bool:
        # Twice each, since a loop may take a repeat for a part of the same step.
        return _stop(runs, batch, {"times": 2}) == usual

    tools = paths.suspects(paths.tool_paths(runs.profile), usual.turns // 2, agree, tried=tried)
    return [*tools, *paths.other_work(runs.profile), *paths.setback_paths(runs.profile)]
