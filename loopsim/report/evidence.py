"""What a trace looks like: its timeline, its growth, the cycle that repeated, and its output.

Drawings are SVG paths in a box of `WIDTH` by `HEIGHT`, which the page stretches.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from loopsim.history import repetitions
from loopsim.secrets import redact
from loopsim.trace import Activity, ModelCall, ToolRun, Trace
from loopsim.units import counted

WIDTH, HEIGHT = 1000, 100
_THINNEST = 2.0
_ROWS = 14
_EXCERPT_CHARS = 220
_OUTPUT_CHARS = 3_000


@dataclass(frozen=True)
class Timeline:
    lanes: dict[str, dict[str, str]]  # by lane, then by kind of step
    seconds: float
    end: float  # where the caller got control back, or the run was aborted


@dataclass(frozen=True)
class Chart:
    title: str
    line: str
    top: int


@dataclass(frozen=True)
class Cycle:
    caption: str
    rows: list[tuple[str, str]]  # who, and what


def timeline(trace: Trace) -> Timeline:
    seconds = max([trace.seconds, *(step.at for step in trace.steps)])
    scale = (WIDTH - _THINNEST) / (seconds or 1)
    lanes: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    in_time = len(trace.steps_before_ending)
    for index, step in enumerate(trace.steps):
        lane = "tools" if isinstance(step, ToolRun) else "sub-agent" if step.nested else "model"
        # A call that was never answered lasts until the client gives up on it.
        patience = step.timeout if isinstance(step, ModelCall) else None
        until = step.at + (patience or seconds) if step.delivered is None else step.delivered
        width = max((min(until, seconds) - step.at) * scale - _THINNEST, _THINNEST)
        kind = "late" if index >= in_time else _kind(step)
        lanes[lane][kind][f"M{step.at * scale:.0f} 0h{width:.0f}v{HEIGHT}h-{width:.0f}z"] = None
    drawn = {
        lane: {kind: "".join(bars) for kind, bars in lanes[lane].items()} for lane in sorted(lanes)
    }
    return Timeline(drawn, seconds, round(100 * trace.seconds / seconds, 1) if seconds else 100)


def _kind(step: Activity) -> str:
    if step.delivered is None:
        return "unanswered"
    if step.failed if isinstance(step, ToolRun) else step.failure:
        return "failed"
    return "runaway" if step.phase == "cycle" else "work"


def charts(trace: Trace) -> list[Chart]:
    usages = [call.usage for call in trace.model_calls]
    context = [usage.input_tokens for usage in usages]
    return [
        _chart("Tokens so far", list(accumulate(usage.total for usage in usages))),
        _chart("Context of each call", context),
    ]


def _chart(title: str, values: list[int]) -> Chart:
    top, step = max(values, default=0), WIDTH / max(len(values), 1)
    stairs = "".join(
        f"V{HEIGHT - HEIGHT * value / (top or 1):.1f}H{number * step:.0f}"
        for number, value in enumerate(values, 1)
    )
    return Chart(title, f"M0 {HEIGHT}{stairs}", top)


def cycle(trace: Trace) -> Cycle | None:
    """The block of turns that was played most often in a row."""
    turns: list[tuple[ModelCall, list[ToolRun]]] = []
    for step in trace.steps_before_ending:
        if isinstance(step, ModelCall):
            turns.append((step, []))
        elif turns:
            turns[-1][1].append(step)
    turns = [turn for turn in turns if turn[0].phase == "cycle"]
    shapes = [(c.role, c.tools[:1], c.failure and c.failure.kind, c.stop) for c, _ in turns]
    exact = _longest_repeat([call.signature or object() for call, _ in turns])
    alike = _longest_repeat(shapes)
    same = exact[0] * exact[1] * 2 > alike[0] * alike[1]
    times, period, start = exact if same else alike
    if times < 2:
        return None
    block = turns[start : start + period]
    agents = {role: number for number, role in enumerate(trace.roles, 1)}
    steps: list[list[Activity]] = [[call, *runs] for call, runs in block]
    rows = [_row(step, agents) for turn in steps for step in turn]
    if len(rows) > _ROWS:
        rows[_ROWS:] = [("", f"and {len(rows) - _ROWS:,} more")]
    varied = not same and any(call.text or call.tools for call, _ in block)
    how = ", unchanged" if same else ", with new details each time" if varied else ""
    return Cycle(f"{counted(period, 'turn')}, played {times:,} times in a row{how}", rows)


def _longest_repeat(keys: Sequence[Hashable]) -> tuple[int, int, int]:
    """How many times, the block's length, and where it starts."""
    best = max(
        repetitions(keys), key=lambda each: each.end - each.start - each.period, default=None
    )
    return (best.times, best.period, best.start) if best else (0, 0, 0)


def _row(step: Activity, agents: dict[str, int]) -> tuple[str, str]:
    if isinstance(step, ToolRun):
        result = "never returns" if step.delivered is None else _excerpt(step.result)
        return "tool", f"{step.name} {_excerpt(step.arguments)}\n→ {result}"
    who = f"agent {agents[step.role]}" if len(agents) > 1 and step.role in agents else "model"
    if step.failure:
        return who, _excerpt(f"error: {step.failure.kind} {step.failure.message}")
    if step.delivered is None:
        return who, "no complete reply"
    calls = f"calls {', '.join(dict.fromkeys(step.tools))}" if step.tools else ""
    return who, "\n".join(filter(None, [_excerpt(step.text), calls])) or "an empty reply"


def _excerpt(text: str) -> str:
    text = redact(text)
    return text if len(text) <= _EXCERPT_CHARS else f"{text[:_EXCERPT_CHARS]}…"


def output(trace: Trace) -> str:
    """What the caller got, cut to a readable length."""
    if (ending := trace.ending) is None:
        return ""
    got = list(ending.yielded) if ending.value is None and ending.yielded else ending.value
    text = got if isinstance(got, str) else ""
    if not isinstance(got, str):
        # Piece by piece, because an object that is shared many times over can be vast when spelt.
        for piece in json.JSONEncoder(indent=2, ensure_ascii=False, default=str).iterencode(got):
            if len(text := text + piece) > 2 * _OUTPUT_CHARS:
                break
    text = redact(text)
    return text if len(text) <= _OUTPUT_CHARS else f"{text[:_OUTPUT_CHARS]}\n…"
