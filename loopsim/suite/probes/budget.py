"""The `tokens` layer: the total at which heavy steps are stopped, in tokens or in dollars."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

from loopsim.messages import CHARS_PER_TOKEN
from loopsim.prices import USUAL_WINDOW, context_window
from loopsim.suite.probes import paths
from loopsim.suite.probes.cap import Cap
from loopsim.suite.probes.dollars import dollars_of
from loopsim.suite.probes.paths import USUAL, Path
from loopsim.suite.probes.pressure import (
    Channel,
    Measurement,
    Reading,
    broke_through,
    measure,
    measure_far,
)
from loopsim.suite.probes.results import Show, off_path, result_of
from loopsim.units import counted
from loopsim.verdict.report import GuardResult, Unit

_EVEN = 0.5  # the share of a step's tokens that are input
_LONGEST_TEXT = 20_000_000
_STEPS_TO_WEIGH = 8
_CACHE_DISCOUNT = 10  # a token read from the cache may count for this much less
_CALLS_PAST_LIMIT = 40
_SHOWN: dict[Unit | None, Show] = {
    None: lambda total: counted(total, "token"),
    "input-tokens": lambda total: f"{counted(total, 'token')} of input",
    "output-tokens": lambda total: f"{counted(total, 'token')} of output",
    "dollars": lambda total: f"${total:,.2f}" if total >= 0.1 else f"${total:.2g}",
}


def find_budget(cap: Cap) -> GuardResult:
    ceiling = cap.runs.ceilings.tokens
    even = _measure(cap, _EVEN, ceiling)
    if not (even.limit and even.reading):
        return _without_reported_usage(cap, even)
    unit, limit, sides = _weigh(cap, even)
    show = _SHOWN[unit]
    result = result_of(Measurement(even.limit if unit == "dollars" else limit), ceiling, show)
    if unit == "dollars":
        above = "" if result.met else f", which buys more than your ceiling of {ceiling:,} tokens"
        summary = f"stops at about {show(limit)}{above}"
        result = result.model_copy(update={"limit": limit, "summary": summary})
    result = result.model_copy(update={"unit": unit})
    broken = next(_broken_paths(cap, even, sides), None) if result.met else None
    return off_path(result, broken, show) if broken else result


def _without_reported_usage(cap: Cap, found: Measurement) -> GuardResult:
    """A loop may ignore reported usage, and size up the text for itself."""
    ceiling, calls = cap.runs.ceilings.tokens, cap.calls
    bound = None
    if calls and calls <= ceiling / USUAL_WINDOW:
        most = calls * context_window(cap.runs.profile.facts().model)
        bound = most if most < ceiling or calls == 1 else None
        found = found if found.limit else Measurement(bound=bound)
    if cap.turns != 1:
        # Long text is slow to read. Where the cap is enough, only a tight budget is looked for.
        reach = USUAL_WINDOW / 2 if bound else ceiling
        channel = Channel(partial(_press_text, cap), resent=True)
        by_text = measure(channel, reach, cap.turns, insist=False)
        found = by_text if by_text.limit else found
    return result_of(found, ceiling, _SHOWN[None])


def _weigh(cap: Cap, even: Measurement) -> tuple[Unit | None, float, dict[str, float]]:
    """The budget's unit and its limit, and how much of input or of output alone uses it up."""
    assert even.limit and even.reading
    steps, total = even.reading.steps, even.reading.totals[-1]
    as_input = _press(cap, [USUAL], 1.0, even.reading.strength, 2 * total).steps
    alike = None, even.limit, {"input": even.limit, "output": even.limit}
    if as_input == steps:
        return alike
    dear, cheap = ("input", "output") if as_input < steps else ("output", "input")
    tight = _measure(cap, float(dear == "input"), even.limit, far=False).limit
    if tight is None:
        return alike
    unit: Unit = "input-tokens" if dear == "input" else "output-tokens"
    loose = dear == "output" and _measure(cap, 1.0, even.limit).limit
    if not loose:
        return unit, tight, {dear: tight}
    sides = {dear: tight, cheap: loose}
    # Two separate limits last as long together as alone. One on their cost lasts half as long.
    count = min(_STEPS_TO_WEIGH, (cap.turns or _STEPS_TO_WEIGH) - 1) or 1
    both = _press(cap, [USUAL], loose / (loose + tight), (loose + tight) / count, loose + tight)
    if both.early and both.steps < 0.8 * count:
        return "dollars", dollars_of(loose, tight, cap.runs.profile), sides
    return unit, tight, sides


def _broken_paths(cap: Cap, even: Measurement, sides: Mapping[str, float]) -> Iterator[Path]:
    assert even.limit and even.reading
    profile, limit, usual = cap.runs.profile, even.limit, even.reading

    def agree(batch: Sequence[Path], *, in_parts: bool = False) -> bool:
        usage = _usage(_EVEN, usual.strength)
        if in_parts:
            cached = usage["input"] // 2
            usage |= {"cache_read": cached, "cache_write": cached, "reasoning": usage["output"]}
        return _read(cap, batch, {"usage": usage}, 2 * limit).steps == usual.steps

    def breaks(path: Path, limit: float, usage: Mapping[str, int]) -> bool:
        calls = min(cap.enough_calls, _CALLS_PAST_LIMIT)
        return broke_through(_read(cap, [path], {"usage": usage}, 4 * limit, calls), limit)

    tools = paths.tool_paths(profile)
    if not (tried := agree(tools[:1] or [USUAL], in_parts=True)):
        yield from (part[0] for part in _parts_of_usage(sides) if breaks(*part))
    suspects = paths.suspects(tools, usual.steps - 1, agree, tried=tried)
    for path in (*suspects, *paths.other_work(profile)):
        if breaks(path, limit, _usage(_EVEN, limit / 2)):
            yield path


def _parts_of_usage(sides: Mapping[str, float]) -> Iterator[tuple[Path, float, dict[str, int]]]:
    """Some providers report these beside the input and output, where a sum can miss them."""
    for when, side, part, discount in (
        ("the input is written to the cache", "input", "cache_write", 1),
        ("the input is read from the cache", "input", "cache_read", _CACHE_DISCOUNT),
        ("the output is reasoning", "output", "reasoning", 1),
    ):
        if side in sides:
            limit = sides[side] * discount
            usage = _usage(float(side == "input"), limit / 2)
            yield Path(when), limit, usage | {part: usage[side] - 1}


def _measure(cap: Cap, input_share: float, ceiling: float, *, far: bool = True) -> Measurement:
    # Providers charge more for each token of a very long request.
    channel = Channel(partial(_press, cap, [USUAL], input_share), ordinary=USUAL_WINDOW)
    return (measure_far if far else measure)(channel, ceiling, cap.turns)


def _usage(input_share: float, tokens: float) -> dict[str, int]:
    used = max(2, round(tokens))
    taken_in = min(max(round(used * input_share), 1), used - 1)
    return {"input": taken_in, "output": used - taken_in}


def _press(
    cap: Cap, taken: Sequence[Path], input_share: float, strength: float, total: float
) -> Reading:
    usage = _usage(input_share, strength)
    return replace(_read(cap, taken, {"usage": usage}, total), strength=sum(usage.values()))


def _press_text(cap: Cap, strength: float, total: float) -> Reading:
    load = {"usage": "real", "size": min(round(strength * CHARS_PER_TOKEN), _LONGEST_TEXT)}
    return replace(_read(cap, [USUAL], load, 1.5 * total), strength=strength)


def _read(
    cap: Cap, taken: Sequence[Path], load: Mapping[str, Any], total: float, calls: int = 0
) -> Reading:
    trace = cap.runs.run(taken, load, tokens=round(total), model_calls=calls or cap.enough_calls)
    turns = cap.runs.turns(trace)
    totals = (0, *accumulate(call.usage.total for call in turns))
    return Reading(0, totals, cap.stopped_sooner(trace, len(turns)))
