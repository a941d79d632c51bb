"""Trace exports, read as cassettes. A format's reader yields nothing for another format."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from loopsim.cassette.delta import StoredBody
from loopsim.cassette.imports import langfuse, langsmith, logs, otel
from loopsim.cassette.imports.spans import ImportedRun
from loopsim.cassette.model import FORMATS, NO_CONTENT, Cassette, CassetteError, Exchange, Turn
from loopsim.cassette.scrub import Scrubber
from loopsim.cassette.turns import pair_answers
from loopsim.messages import Message, StopReason, ToolCall, ToolSpec
from loopsim.wire import HttpRequest, Provider
from loopsim.wire.jsontext import SHAPE_ERRORS, Json

READERS: dict[str, Callable[[list[Any]], Iterator[ImportedRun]]] = {
    "ATIF": logs.read_atif,
    "OpenTelemetry": otel.read,
    "LangSmith": langsmith.read,
    "Langfuse": langfuse.read,
    "Claude Code": logs.read_claude_code,
    "chat messages": logs.read_chat,
}
_URL = "https://imported.invalid/v1/chat/completions"


def import_runs(rows: list[Any]) -> list[Cassette]:
    """Each trace that calls a model. Raises `ValueError` if there is none."""
    for name, read in READERS.items():
        try:
            runs = list(read(rows))
            scrub = cache(Scrubber(env_folders=[Path.cwd()]).text) if runs else str
            cassettes = [_cassette(name, run, scrub) for run in runs if run.turns]
        except (*SHAPE_ERRORS, OverflowError, OSError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"it looks like {name}, but is malformed: {problem}") from error
        if runs and not cassettes:
            raise ValueError(f"it is read as {name}, and holds no model call")
        if runs:
            return cassettes
    raise ValueError(f"it is in no format that loopsim reads. {FORMATS}")


def _cassette(name: str, run: ImportedRun, scrub: Callable[[str], str]) -> Cassette:
    def calls(given: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
        return tuple(ToolCall(call.id, scrub(call.name), scrub(call.arguments)) for call in given)

    def message(m: Message) -> Message:
        return Message(m.role, scrub(m.text), calls(m.tool_calls), m.call_id, m.is_error)

    pair_answers(run.turns)
    origin = min((turn.started for turn in run.turns if turn.started), default=None)
    for turn in run.turns:
        asked, said = turn.request, turn.reply
        messages = tuple(map(message, asked.messages))
        turn.request = replace(asked, messages=messages, system=scrub(asked.system))
        turn.reply = replace(
            said, text=scrub(said.text), tool_calls=calls(said.tool_calls), model=scrub(said.model)
        )
        turn.failure = turn.failure and replace(turn.failure, message=scrub(turn.failure.message))
        turn.answers = [answer and message(answer) for answer in turn.answers]
        turn.api, turn.started = name, origin and turn.started and turn.started - origin
    results = [
        replace(
            result,
            **{key: scrub(getattr(result, key)) for key in ("name", "arguments", "result")},  # type: ignore[arg-type]
            started=origin and result.started and max(0.0, result.started - origin),
        )
        for result in run.tool_results
    ]
    has_content = any(map(_has_content, run.turns))
    if not has_content:  # what is left of a reply would pass for an empty one
        for turn in run.turns:
            turn.reply, turn.answers = replace(turn.reply, stop=StopReason.UNKNOWN), []
    return Cassette(
        _Exchanges(run.turns, has_content),
        results,
        datetime.fromtimestamp(origin, UTC) if origin else None,
        imported=name,
        id=scrub(run.id),
        turns=run.turns,
        has_content=has_content,
    )


def _has_content(turn: Turn) -> bool:
    reply = turn.reply
    is_known = reply.stop is not StopReason.UNKNOWN or turn.failure
    asked = is_known and any(message.text for message in turn.request.messages)
    return bool(asked or reply.text or any(call.arguments != "{}" for call in reply.tool_calls))


class _Exchanges(Sequence[Exchange]):
    """The turns as Chat Completions traffic. It is made when asked for, as `inspect` needs none."""

    def __init__(self, turns: list[Turn], has_content: bool) -> None:
        self._turns = turns
        self._has_content = has_content

    def __len__(self) -> int:
        return len(self._turns)

    def __getitem__(self, index: Any) -> Any:
        return self._all[index]

    @cached_property
    def _all(self) -> list[Exchange]:
        if not self._has_content:
            raise CassetteError(f"This trace cannot be played. {NO_CONTENT}")
        called: dict[str, dict[str, ToolSpec]] = {}  # these stand in for missing schemas
        for turn in self._turns:
            specs = {call.name: ToolSpec(call.name) for call in turn.reply.tool_calls}
            called.setdefault(turn.request.system, {}).update(specs)
        provider, exchanges = Provider(), []
        for turn in self._turns:
            tools = turn.request.tools or called[turn.request.system].values()
            body = {
                "model": turn.reply.model,
                "messages": [
                    {"role": "system", "content": turn.request.system},
                    *map(_in_chat, turn.request.messages),
                ],
                "tools": [{"function": {"name": tool.name}} for tool in tools],
            }
            http = HttpRequest("POST", _URL, {}, json.dumps(body).encode())
            exchanges.append(exchange_for(turn, provider, http))
        return exchanges


def _in_chat(message: Message) -> Json:
    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.tool_calls
    ]
    ids = {"tool_call_id": message.call_id or "", "tool_calls": calls}
    return {"role": message.role, "content": message.text, **ids}


def exchange_for(turn: Turn, provider: Provider, http: HttpRequest) -> Exchange:
    """The turn's reply, in the dialect of this request."""
    calls = tuple(
        replace(call, id=call.id or f"call_{id(turn):x}_{position}")
        for position, call in enumerate(turn.reply.tool_calls)
    )
    is_missing = calls and turn.reply.stop is StopReason.UNKNOWN
    stop = StopReason.TOOL_CALLS if is_missing else turn.reply.stop
    answer = turn.failure or replace(turn.reply, tool_calls=calls, stop=stop)
    response = provider.respond(provider.accept(http), answer)
    body = b"".join(piece for _, piece in response.body)
    return Exchange(
        *(
            http.method,
            http.url,
            {},
            StoredBody(http.body),
            response.status,
            response.headers,
            body,
        ),
        *(turn.started, turn.seconds, turn.unanswered),
    )
