"""What a cassette holds, whether it shows a loop, and what guards would have saved."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate, zip_longest
from typing import Any

from loopsim.cassette.loops import Loop, find_loop
from loopsim.cassette.model import NO_CONTENT, Cassette, Exchange, Turn
from loopsim.cassette.scrub import Scrubber
from loopsim.cassette.text import printable
from loopsim.cassette.turns import turns_of
from loopsim.messages import StopReason
from loopsim.prices import price
from loopsim.units import counted, duration
from loopsim.wire import Provider, find_api

SCHEMA_VERSION = 1


@dataclass(frozen=True, slots=True)
class CallSummary:
    api: str
    model: str
    stop: str  # a stop reason, or `error:` and the kind of error
    label: str  # the provider's own word for it
    tools: list[str]
    input_tokens: int | None  # None where the reply reports no usage
    output_tokens: int | None
    dollars: float | None
    ended: float | None = None  # seconds into the run

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)


@dataclass(frozen=True, slots=True)
class StallPoint:
    model_call: int  # the last that the run would have made, counted from 1
    kind: str
    reason: str


@dataclass(frozen=True, slots=True)
class Saving:
    """What the run spent after the point at which one guard would have stopped it."""

    guard: str
    limit: float | None
    model_call: int  # the last that the run would have made
    model_calls: int
    tokens: int
    dollars: float | None
    seconds: float | None


@dataclass(frozen=True, slots=True)
class Summary:
    calls: Sequence[CallSummary]
    stall: StallPoint | None
    other_requests: dict[str, int]  # to endpoints of known providers that call no model
    unknown_requests: dict[str, int]
    synthetic: bool = False
    interrupted: bool = False
    text_tools: Sequence[str] = ()  # the runs of tools that no reply calls through the API
    imported: str | None = None
    has_content: bool = True
    warning: str | None = None  # why the run's end looked stuck, on weak evidence
    loop: Loop | None = None

    @property
    def tools(self) -> list[str]:
        return [*(name for call in self.calls for name in call.tools), *self.text_tools]

    @property
    def seconds(self) -> float | None:
        return _seconds(self.calls)

    @property
    def dollars(self) -> float | None:
        return _dollars(self.calls)

    @property
    def unpriced_models(self) -> list[str]:
        unpriced = (c for c in self.calls if c.dollars is None and c.input_tokens is not None)
        return sorted({call.model or "an unnamed model" for call in unpriced})

    def savings(self) -> Iterator[Saving]:
        """For each limit of a default `Budget` that would have ended the run early."""
        from loopsim.guards import Budget

        calls, budget = self.calls, Budget()
        totals: dict[str, tuple[Any, Sequence[float]]] = {
            "iterations": (budget.max_iterations, range(1, len(calls) + 1)),
            "tool_calls": (budget.max_tool_calls, [*accumulate(len(c.tools) for c in calls)]),
            "tokens": (budget.max_tokens, [*accumulate(call.tokens for call in calls)]),
            "seconds": (budget.max_seconds, [call.ended or 0 for call in calls]),
        }
        stops = [("progress", None, self.stall.model_call)] if self.stall else []
        for guard, (limit, spent) in totals.items():
            reached = (number for number, total in enumerate(spent, 1) if total >= limit)
            stops.append((guard, limit, next(reached, len(calls))))
        for guard, limit, last in sorted(stops, key=lambda stop: stop[2]):
            if rest := calls[last:]:
                seconds = self.seconds and round(self.seconds - (_seconds(calls[:last]) or 0), 3)
                tokens = sum(call.tokens for call in rest)
                yield Saving(guard, limit, last, len(rest), tokens, _dollars(rest), seconds)

    def to_json(self) -> dict[str, Any]:
        calls, facts = self.calls, asdict(self)
        if self.loop:
            del facts["loop"]["cycle"]  # it quotes the run
        return {
            "schema": SCHEMA_VERSION,
            "model_calls": len(calls),
            "tool_calls": len(self.tools),
            "input_tokens": sum(call.input_tokens or 0 for call in calls),
            "output_tokens": sum(call.output_tokens or 0 for call in calls),
            "calls_without_usage": sum(call.input_tokens is None for call in calls),
            "dollars": self.dollars,
            "seconds": self.seconds,
            "unpriced_models": self.unpriced_models,
            "models": dict(Counter(f"{call.model or 'unnamed'} on {call.api}" for call in calls)),
            "tools": dict(Counter(self.tools)),
            "stop_reasons": dict(Counter(call.stop for call in calls)),
            "context_tokens": [c.input_tokens for c in calls if c.input_tokens is not None],
            "savings": [*map(asdict, self.savings())],
            **facts,
        }

    def to_text(self) -> str:
        """Plain text with no control characters and no markup."""
        from tabulate import tabulate

        facts = self.to_json()
        tokens = f"{facts['input_tokens']:,} in, {facts['output_tokens']:,} out"
        if facts["calls_without_usage"]:
            tokens += f"; no usage reported for {facts['calls_without_usage']:,} of the calls"
        dollars = "unknown" if self.dollars is None else f"${self.dollars:,.4f}"
        if self.unpriced_models:
            dollars += f"; no price for {', '.join(self.unpriced_models)}"
        notes = ["synthetic"] * self.synthetic + ["interrupted before its end"] * self.interrupted
        if self.imported and self.has_content and (lost := facts["stop_reasons"].get("unknown")):
            notes.append(
                f"the export lacks the reply of {counted(lost, 'model call')}. Long histories "
                "crowd replies out of a span unless OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT is raised."
            )
        loop = self.loop
        rows = [
            ("Recording", ", ".join(notes)),
            ("Model calls", _total(facts["models"])),
            ("Tool calls", _total(facts["tools"])),
            ("Tokens", tokens),
            ("Cost", dollars),
            ("Time", self.seconds and duration(self.seconds)),
            ("Stop reasons", _tally(facts["stop_reasons"])),
            ("Context", _growth(facts["context_tokens"])),
            ("Loop", loop and f"{loop.pattern}, from model call {loop.first_call}: {loop.what}"),
            ("Progress", self.calls and self._progress()),
            *(("Guard", _saved(saving)) for saving in self.savings()),
            ("Other requests", _tally(self.other_requests)),
            ("Unknown APIs", _tally(self.unknown_requests)),
        ]
        shown = [(name, printable(str(text))) for name, text in rows if text]
        return tabulate(shown, tablefmt="plain", disable_numparse=True)

    def _progress(self) -> str:
        if not self.has_content:
            return f"unknown. {NO_CONTENT}"
        if stall := self.stall:
            where = f"model call {stall.model_call} of {len(self.calls)}"
            return f"the detector would have stopped after {where}: {stall.reason}"
        warning = f", but warns that {self.warning}" if self.warning else ""
        return f"the detector would not have stopped this run{warning}"


def _dollars(calls: Sequence[CallSummary]) -> float | None:
    prices = [call.dollars for call in calls if call.dollars is not None]
    return round(sum(prices), 6) if prices else None


def _seconds(calls: Sequence[CallSummary]) -> float | None:
    return max((call.ended for call in calls if call.ended is not None), default=None)


def _saved(saving: Saving) -> str:
    spent = [counted(saving.model_calls, "call"), counted(saving.tokens, "token")]
    spent += [f"${saving.dollars:,.4f}"] if saving.dollars else []
    spent += [duration(saving.seconds)] if saving.seconds else []
    guard = f"{saving.guard}={saving.limit or True}"
    return f"{guard} stops after call {saving.model_call}, and saves {', '.join(spent)}"


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} x{count:,}" for name, count in Counter(counts).most_common())


def _total(counts: dict[str, int]) -> str:
    return f"{sum(counts.values()):,} ({_tally(counts)})" if counts else "0"


def _growth(sizes: list[int]) -> str:
    if len(sizes) < 2:
        return f"{sizes[0]:,} tokens" if sizes else ""
    step = round((sizes[-1] - sizes[0]) / (len(sizes) - 1))
    return f"{sizes[0]:,} to {sizes[-1]:,} tokens ({step:+,} a call), at most {max(sizes):,}"


def _progress(turns: Sequence[Turn]) -> tuple[StallPoint | None, str | None]:
    """Where the detector would have stopped the run, or else its warning at the end."""
    from loopsim.guards import ProgressDetector

    detector = ProgressDetector()
    for number, (turn, after) in enumerate(zip(turns, [*turns[1:], *turns[-1:]], strict=True), 1):
        for position, (call, answer) in enumerate(zip_longest(turn.reply.tool_calls, turn.answers)):
            is_known = call or turn.reply.stop is not StopReason.UNKNOWN
            if (answer and is_known) and (
                stall := detector.observe(
                    call.name if call else None,
                    *(call and call.arguments, answer.text, turn.reply.text),
                    same_reply=position > 0,
                    at=after.started or 0.0,
                )
            ):
                return StallPoint(number, stall.kind, stall.reason), None
    return None, detector.warning and str(detector.warning)


def _call_summary(turn: Turn, cassette: Cassette) -> CallSummary:
    reply, failure, usage = turn.reply, turn.failure, turn.reply.usage
    model = reply.model or turn.request.model
    return CallSummary(
        api=turn.api,
        model=model,
        stop=f"error:{turn.unanswered or failure.kind}" if failure else str(reply.stop),
        label="no reply" if turn.unanswered else turn.label,
        tools=[call.name for call in reply.tool_calls],
        input_tokens=usage.input_tokens if usage else None,
        output_tokens=usage.output_tokens if usage else None,
        dollars=price(usage, model, turn.url, cassette.recorded_at) if usage else None,
        ended=None if turn.started is None else round(turn.started + (turn.seconds or 0), 3),
    )


def inspect(cassette: Cassette) -> Summary:
    other: Counter[str] = Counter()
    unknown: Counter[str] = Counter()
    scrubber = None
    for exchange in () if cassette.imported else cassette.exchanges:
        if not find_api(exchange.method, exchange.url):
            known, scrubber = (
                Provider.handles(exchange.method, exchange.url),
                scrubber or Scrubber(),
            )
            (other if known else unknown)[_endpoint(exchange, scrubber)] += 1
    turns = turns_of(cassette)
    calls = [_call_summary(turn, cassette) for turn in turns]
    stall, warning = _progress(turns)
    # A warning marks a loop only in a run that never got to an answer.
    doubted = len(turns) - 1 if warning and turns[-1].reply.tool_calls else None
    declared = {name for call in calls for name in call.tools}
    return Summary(
        *(calls, stall, dict(other), dict(unknown), cassette.synthetic, cassette.interrupted),
        text_tools=[result.name for result in cassette.tool_results if result.name not in declared],
        imported=cassette.imported,
        has_content=cassette.has_content,
        warning=warning,
        loop=find_loop(turns, stall.model_call if stall else doubted),
    )


def _endpoint(exchange: Exchange, scrubber: Scrubber) -> str:
    address = re.sub(r"^\w+://(?:[^/@]*@)?|[?#].*", "", scrubber.url(exchange.url))
    return f"{exchange.method} {address}"
