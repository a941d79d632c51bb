"""From the spans of a trace to its model calls, each counted once."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from loopsim.cassette.model import ToolResult, Turn
from loopsim.messages import Message, Reply, Request, StopReason, ToolCall, Usage
from loopsim.wire.failures import read_failure

_STATUS = re.compile(r"\b[45]\d\d\b")
_NO_REQUEST = Request(())


@dataclass(slots=True)
class Span:
    trace: str
    id: str = ""
    parent: str = ""
    name: str = ""
    start: float | None = None
    end: float | None = None
    kind: Literal["model", "tool", "other"] = "other"
    error: str = ""
    agent: str = ""  # set on an agent's own span, and passed down to its calls
    # A model call:
    request: Request = _NO_REQUEST
    reply: Reply | None = None  # None if the export leaves it out
    model: str = ""
    usage: Usage | None = None
    # A tool's run:
    call: ToolCall = field(default_factory=lambda: ToolCall("", ""))
    result: str | None = None


@dataclass(slots=True)
class ImportedRun:
    """What every reader makes. Its times are Unix seconds."""

    id: str
    turns: list[Turn] = field(default_factory=list)
    tool_results: list[ToolResult] = field(default_factory=list)  # of tools that no reply calls


def runs_of(spans: Iterable[Span]) -> Iterator[ImportedRun]:
    traces: dict[str, dict[object, Span]] = defaultdict(dict)
    for span in spans:
        traces[span.trace][span.id or id(span)] = span  # an exporter may send a span twice
    for name, by_id in traces.items():
        yield _run(name, _distinct(by_id))


def _distinct(by_id: dict[object, Span]) -> list[Span]:
    """The tools' runs and the model calls in order, without spans that only wrap another."""
    spans = sorted((s for s in by_id.values() if s.kind != "other"), key=lambda s: s.start or 0)
    wrapped: dict[object, list[Span]] = defaultdict(list)
    for span in spans:
        outer, seen = by_id.get(span.parent), {span.id}
        while outer and outer.kind == "other" and outer.id not in seen:
            seen.add(outer.id)
            span.agent = span.agent or outer.agent
            outer = by_id.get(outer.parent)
        if outer and outer is not span and outer.kind == span.kind:
            wrapped[outer.id].append(span)
    kept: list[Span] = []
    for span in spans:
        if span.kind == "model" and span.id in wrapped:  # the inner ones are the real requests
            _complete(wrapped[span.id][-1], span)
        elif kept and _is_seen_twice(kept[-1], span):
            _complete(kept[-1], span)
        else:
            kept.append(span)
    return kept


def _is_seen_twice(outer: Span, inner: Span) -> bool:
    """Two libraries that trace one call do not always know of each other."""
    if outer.kind != inner.kind or not (outer.end and inner.end and inner.end <= outer.end):
        return False
    if inner.kind == "tool":
        return inner.parent == outer.id and inner.call.name == outer.call.name
    totals = {span.usage and span.usage.total for span in (outer, inner)}
    return outer.name != inner.name and len(totals) == 1 and bool(inner.usage or inner.error)


def _complete(span: Span, twin: Span) -> None:
    span.request = span.request if span.request.messages else twin.request
    span.model = span.model or twin.model
    if not span.error:
        span.reply, span.usage = span.reply or twin.reply, span.usage or twin.usage


def _run(name: str, spans: list[Span]) -> ImportedRun:
    run = ImportedRun(name)
    waiting: list[tuple[Turn, int, ToolCall]] = []
    for before, span in zip([None, *spans], spans, strict=False):
        if span.kind == "tool":
            _add_result(run, span, waiting)
            continue
        turn = _turn(span)
        if before and before.kind == "model" and _continues(before, span):
            turn = _joined(run.turns.pop(), turn)
        elif run.turns and not span.request.messages:  # only the first may hold the prompt
            turn.request = replace(run.turns[-1].request, messages=())
        run.turns.append(turn)
        calls = turn.reply.tool_calls
        turn.answers = [None] * len(calls)
        waiting = [(turn, at, call) for at, call in enumerate(calls)] + waiting[:256] * bool(
            span.reply
        )
    return run


def _turn(span: Span) -> Turn:
    reply = span.reply or Reply(stop=StopReason.UNKNOWN)
    reply = replace(reply, usage=span.usage or reply.usage, model=span.model or reply.model)
    turn = Turn(span.request, reply, started=span.start, seconds=_seconds(span), agent=span.agent)
    if span.error:
        fail(turn, span.error)
    return turn


def fail(turn: Turn, error: str) -> None:
    """An export keeps only the text of an exception, which may quote the provider's answer."""
    headline = error.partition("Traceback")[0] or error
    status = _STATUS.search(headline)
    turn.failure = read_failure(int(status[0]) if status else 500, {}, headline)
    if not status and (how := re.search("(time.?d?.?out)|connect", headline, re.I)):
        turn.unanswered = "timeout" if how[1] else "dropped"


def _continues(before: Span, span: Span) -> bool:
    """A piece of a streamed reply has no input, and starts the instant that the last one ends."""
    calls = span.reply and span.reply.tool_calls
    return bool(calls and span.start and span.start == before.end and not span.request.messages)


def _joined(turn: Turn, piece: Turn) -> Turn:
    one, two = (each.reply.usage or Usage() for each in (turn, piece))
    usage = replace(
        one,
        input_tokens=one.input_tokens + two.input_tokens,
        output_tokens=one.output_tokens + two.output_tokens,
    )
    calls = (*turn.reply.tool_calls, *piece.reply.tool_calls)
    turn.reply = replace(turn.reply, tool_calls=calls, stop=piece.reply.stop, usage=usage)
    turn.seconds = (turn.seconds or 0) + (piece.seconds or 0)
    return turn


def _add_result(run: ImportedRun, span: Span, waiting: list[tuple[Turn, int, ToolCall]]) -> None:
    ran, text = span.call, span.result or span.error or span.result

    def likeness(call: ToolCall) -> tuple[bool, bool, bool]:
        # A span's name may be a phrase that ends in the tool's.
        named = ran.name.rpartition(" ")[2] == call.name or ran.name == call.name
        same = named and "".join(call.arguments.split())[1:-1] in "".join(ran.arguments.split())
        return bool(call.id) and call.id == ran.id, same, named

    best = max(waiting, key=lambda each: likeness(each[2]), default=None)
    last = run.turns[-1] if run.turns else Turn(_NO_REQUEST, Reply())
    answer = None if text is None else Message("tool", text, (), ran.id, bool(span.error))
    if best and any(likeness(best[2])):
        waiting[:] = [each for each in waiting if each is not best]
        best[0].answers[best[1]] = answer and replace(answer, call_id=best[2].id)
    elif last.reply.stop is StopReason.UNKNOWN:  # the reply is missing, but this is what it asked
        call = replace(ran, arguments=ran.arguments or "{}")
        last.reply = replace(last.reply, tool_calls=(*last.reply.tool_calls, call))
        last.answers.append(answer if ran.arguments else None)
    elif not last.reply.tool_calls:
        result = ToolResult(ran.name, ran.arguments, text or "", bool(span.error))
        run.tool_results.append(replace(result, started=span.start, seconds=_seconds(span)))


def _seconds(span: Span) -> float | None:
    return max(0.0, span.end - span.start) if span.start and span.end else None
