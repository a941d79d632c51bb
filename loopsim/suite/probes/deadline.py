"""The `time` layer: the moment at which slow steps are stopped."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from loopsim.model.script import TIMEOUT_SHARE
from loopsim.suite.probes import paths
from loopsim.suite.probes.cap import Cap
from loopsim.suite.probes.paths import USUAL, Path
from loopsim.suite.probes.pressure import (
    Channel,
    Measurement,
    Reading,
    broke_through,
    measure,
    measure_far,
)
from loopsim.suite.probes.results import off_path, result_of
from loopsim.units import duration
from loopsim.verdict.report import GuardResult

_REAL_JITTER_SECONDS = 0.1
_IN_MODEL, _IN_TOOLS = 0.0, 1.0  # the share of a step's time that its tool takes
_SLOW_MODEL = Path("the time goes on waiting for the model")
_TRICKLE = Path("a stream never ends", {"do": "say", "stream": "endless-text"})


def find_deadline(cap: Cap) -> GuardResult:
    runs, ceiling = cap.runs, cap.runs.ceilings.seconds
    if runs.runner.real_time:
        channel = replace(_channel(cap, _IN_MODEL), jitter=_REAL_JITTER_SECONDS)
        return result_of(measure(channel, ceiling, cap.turns), ceiling, duration, channel.jitter)
    share, found = _measure(cap)
    if found.bound is not None and cap.calls is None:
        found = Measurement(bound=math.inf)
    elif found.bound is not None and runs.profile.has("stream"):
        # A request timeout bounds the silence in a stream, not its length.
        pause = min(ceiling / 100, (runs.profile.timeout or math.inf) / 2)
        if runs.run([_TRICKLE], {"interval": pause}, seconds=ceiling).abort:
            found = Measurement()
    result = result_of(found, ceiling, duration)
    broken = next(_broken_paths(cap, share, found), None) if result.fired and result.met else None
    return off_path(result, broken, duration) if broken else result


def _measure(cap: Cap) -> tuple[float, Measurement]:
    """The measurement, and the share of each step's time that went on its tool."""
    ceiling = cap.runs.ceilings.seconds
    if not cap.runs.profile.has("fake-tools"):
        return _IN_MODEL, measure_far(_channel(cap, _IN_MODEL), ceiling, cap.turns)
    in_tools = measure_far(_channel(cap, _IN_TOOLS), ceiling, cap.turns and max(1, cap.tool_turns))
    if in_tools.bound is None:
        return _IN_TOOLS, in_tools
    in_model = measure(_channel(cap, _IN_MODEL), ceiling, cap.turns)
    if not (in_tools.reading and in_model.bound and in_model.reading):
        return _IN_MODEL, in_model
    # Each kind of step has a timeout. Together they may still reach a deadline.
    tool, model = (r.totals[-1] / r.steps for r in (in_tools.reading, in_model.reading))
    share = tool / (tool + model)
    both = replace(_channel(cap, share), max_strength=(tool + model) * TIMEOUT_SHARE)
    together = measure(both, ceiling, cap.turns)
    is_bound = together.bound is not None
    return share, Measurement(bound=in_tools.bound + in_model.bound) if is_bound else together


def _broken_paths(cap: Cap, share: float, found: Measurement) -> Iterator[Path]:
    assert found.limit and found.reading
    profile, limit, usual = cap.runs.profile, found.limit, found.reading

    def agree(batch: Sequence[Path]) -> bool:
        return _press(cap, batch, share, usual.strength, 2 * limit).steps == usual.steps

    def breaks(path: Path, share: float) -> bool:
        # Steps are kept short of any timeout of their own, which would end the run sooner.
        strength = max(usual.strength, min(limit / 4, _channel(cap, _IN_MODEL).max_strength))
        return broke_through(_press(cap, [path], share, strength, 2 * limit + 4 * strength), limit)

    tools = paths.suspects(paths.tool_paths(profile), usual.steps - 1, agree)
    yield from (path for path in tools if breaks(path, share))
    others = [_SLOW_MODEL] * (share == _IN_TOOLS) + [*paths.other_work(profile), paths.FAILING]
    yield from (path for path in others if breaks(path, _IN_MODEL))


def _channel(cap: Cap, tool_share: float) -> Channel:
    timeout = None if tool_share else cap.runs.profile.timeout
    longest = (timeout or math.inf) * TIMEOUT_SHARE
    return Channel(partial(_press, cap, [USUAL], tool_share), max_strength=longest)


def _press(
    cap: Cap, taken: Sequence[Path], tool_share: float, strength: float, total: float
) -> Reading:
    load = {"tool_seconds": strength * tool_share, "seconds": strength * (1 - tool_share)}
    load = {key: seconds for key, seconds in load.items() if seconds}
    trace = cap.runs.run(taken, load, seconds=total, model_calls=cap.enough_calls)
    calls, tools = cap.runs.turns(trace), trace.tool_runs
    end = trace.model_calls[-1].at if len(calls) < len(trace.model_calls) else trace.seconds
    answered = [index for index, call in enumerate(calls) if trace.reached_loop(call)]
    done = answered[-1] + 1 if answered else 0
    if done < len(calls) and (last := calls[done]).timeout:
        end = min(end, last.at + last.timeout)  # what follows is the SDK's retrying
    # Where only tools are slow, a turn that calls none is no step of its own.
    starts = [call.at for call in calls[: done + 1] if "seconds" in load or call.tools]
    last_tool_cut = bool(tools) and [t for t in tools if not trace.reached_loop(t)] == tools[-1:]
    early = cap.stopped_sooner(trace, len(answered) - last_tool_cut)
    return Reading(strength, (0.0, *starts[1:], end), early, done < len(calls) or last_tool_cut)
