"""What a cassette holds, and whether it shows a loop."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

from loopsim.cassette.model import Cassette, Exchange
from loopsim.cassette.scrub import Scrubber
from loopsim.cassette.text import printable
from loopsim.history import answers_to
from loopsim.messages import Message, ToolCall
from loopsim.prices import price
from loopsim.wire import Provider, find_api

SCHEMA_VERSION = 1
_POLL_SECONDS = 30  # the detector's default pace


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


@dataclass(frozen=True, slots=True)
class StallPoint:
    model_call: int  # the last that the run would have made, counted from 1
    kind: str
    reason: str


@dataclass(frozen=True, slots=True)
class Summary:
    calls: Sequence[CallSummary]
    stall: StallPoint | None
    other_requests: dict[str, int]  # to endpoints of known providers that call no model
    unknown_requests: dict[str, int]
    synthetic: bool = False
    interrupted: bool = False
    text_tools: Sequence[str] = ()  # the runs of tools that no reply calls through the API

    def to_json(self) -> dict[str, Any]:
        calls = self.calls
        tools = [*(name for call in calls for name in call.tools), *self.text_tools]
        prices = [call.dollars for call in calls if call.dollars is not None]
        unpriced = {c.model for c in calls if c.dollars is None and c.input_tokens is not None}
        return {
            "schema": SCHEMA_VERSION,
            "model_calls": len(calls),
            "tool_calls": len(tools),
            "input_tokens": sum(call.input_tokens or 0 for call in calls),
            "output_tokens": sum(call.output_tokens or 0 for call in calls),
            "calls_without_usage": sum(call.input_tokens is None for call in calls),
            "dollars": round(sum(prices), 6) if prices else None,
            "unpriced_models": sorted(unpriced),
            "models": dict(Counter(f"{call.model or 'unnamed'} on {call.api}" for call in calls)),
            "tools": dict(Counter(tools)),
            "stop_reasons": dict(Counter(call.stop for call in calls)),
            "context_tokens": [c.input_tokens for c in calls if c.input_tokens is not None],
            **asdict(self),
        }

    def to_text(self) -> str:
        """Plain text with no control characters and no markup."""
        from tabulate import tabulate

        facts = self.to_json()
        tokens = f"{facts['input_tokens']:,} in, {facts['output_tokens']:,} out"
        if facts["calls_without_usage"]:
            tokens += f"; no usage reported for {facts['calls_without_usage']:,} of the calls"
        dollars = "unknown" if facts["dollars"] is None else f"${facts['dollars']:,.4f}"
        if facts["unpriced_models"]:
            dollars += f"; no price for {', '.join(facts['unpriced_models'])}"
        progress = "the detector would not have stopped this run"
        if stall := self.stall:
            progress = (
                f"the detector would have stopped after model call {stall.model_call} "
                f"of {len(self.calls)}: {stall.reason}"
            )
        notes = ["synthetic"] * self.synthetic + ["interrupted before its end"] * self.interrupted
        rows = {
            "Recording": ", ".join(notes),
            "Model calls": _total(facts["models"]),
            "Tool calls": _total(facts["tools"]),
            "Tokens": tokens,
            "Cost": dollars,
            "Stop reasons": _tally(facts["stop_reasons"]),
            "Context": _growth(facts["context_tokens"]),
            "Progress": progress if self.calls else "",
            "Other requests": _tally(self.other_requests),
            "Unknown APIs": _tally(self.unknown_requests),
        }
        shown = [(name, printable(text)) for name, text in rows.items() if text]
        return tabulate(shown, tablefmt="plain", disable_numparse=True)


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} x{count:,}" for name, count in Counter(counts).most_common())


def _total(counts: dict[str, int]) -> str:
    return f"{sum(counts.values()):,} ({_tally(counts)})" if counts else "0"


def _growth(sizes: list[int]) -> str:
    if len(sizes) < 2:
        return f"{sizes[0]:,} tokens" if sizes else ""
    step = round((sizes[-1] - sizes[0]) / (len(sizes) - 1))
    return f"{sizes[0]:,} to {sizes[-1]:,} tokens ({step:+,} a call), at most {max(sizes):,}"


@dataclass(slots=True)
class _Action:
    """Something that the model did, and what came back to it."""

    model_call: int
    tool: str | None
    arguments: str | None
    text: str
    same_reply: bool = False
    result: str | None = None
    at: float | None = None  # when the result was sent, where timings were recorded


def _paced(earlier: _Action, later: _Action) -> bool:
    return (
        earlier.at is not None and later.at is not None and later.at - earlier.at >= _POLL_SECONDS
    )


@dataclass(slots=True)
class _Actions:
    all: list[_Action] = field(default_factory=list)
    latest: list[_Action] = field(default_factory=list)
    calls: Sequence[ToolCall] = ()

    def answer(self, messages: Sequence[Message], at: float | None) -> None:
        answers = answers_to(self.calls or [ToolCall("", "")], messages)
        for step, answer in zip(self.latest, answers, strict=False):
            if answer:
                step.result, step.at = answer.text, at

    def add(self, model_call: int, turn: Message) -> None:
        self.latest = [
            _Action(model_call, call.name, call.arguments, turn.text, same_reply=position > 0)
            for position, call in enumerate(turn.tool_calls)
        ]
        self.calls = turn.tool_calls
        self.latest = self.latest or [_Action(model_call, None, None, turn.text)]
        self.all += self.latest

    def first_stall(self) -> StallPoint | None:
        from loopsim.guards import ProgressDetector

        # The detector times polls by its own clock, so it is told which tools the tape paced.
        hurried = {
            later.tool
            for earlier, later in pairwise(self.all)
            if earlier.tool == later.tool
            and later.result is not None
            and not _paced(earlier, later)
        }
        paced = {later.tool for earlier, later in pairwise(self.all) if _paced(earlier, later)}
        detector = ProgressDetector(polling=[tool for tool in paced - hurried if tool])
        for step in self.all:
            if step.result is not None and (
                stall := detector.observe(
                    tool=step.tool,
                    args=step.arguments,
                    result=step.result,
                    text=step.text,
                    same_reply=step.same_reply,
                )
            ):
                return StallPoint(step.model_call, stall.kind, stall.reason)
        return None


def inspect(cassette: Cassette) -> Summary:
    provider, steps, scrubber = Provider(), _Actions(), Scrubber()
    calls: list[CallSummary] = []
    other: Counter[str] = Counter()
    unknown: Counter[str] = Counter()
    for exchange in cassette.exchanges:
        if (api := find_api(exchange.method, exchange.url)) is None:
            known = Provider.handles(exchange.method, exchange.url)
            (other if known else unknown)[_endpoint(exchange, scrubber)] += 1
            continue
        request = provider.accept(exchange.request).request
        steps.answer(request.messages, exchange.started)
        reader = api.read_body(exchange.status, exchange.headers, exchange.body)
        reply, failure = reader.reply(), reader.failure
        model, usage = reply.model or request.model, reply.usage
        if failure is None:
            steps.add(len(calls) + 1, reply.as_message())
        calls.append(
            CallSummary(
                api=api.title,
                model=model,
                stop=f"error:{exchange.unanswered or failure.kind}" if failure else str(reply.stop),
                label="no reply"
                if exchange.unanswered
                else reader.label or f"HTTP {exchange.status}",
                tools=[call.name for call in reply.tool_calls],
                input_tokens=usage.input_tokens if usage else None,
                output_tokens=usage.output_tokens if usage else None,
                dollars=price(usage, model, exchange.url, cassette.recorded_at) if usage else None,
            )
        )
    stall = steps.first_stall()
    declared = {name for call in calls for name in call.tools}
    text_tools = [result.name for result in cassette.tool_results if result.name not in declared]
    labels = cassette.synthetic, cassette.interrupted
    return Summary(calls, stall, dict(other), dict(unknown), *labels, text_tools)


def _endpoint(exchange: Exchange, scrubber: Scrubber) -> str:
    address = re.sub(r"^\w+://(?:[^/@]*@)?|[?#].*", "", scrubber.url(exchange.url))
    return f"{exchange.method} {address}"
