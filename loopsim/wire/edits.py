"""The few changes that the guards and the gateway make to a request on its way."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from pydantic_core import to_json

from loopsim.messages import Message, ToolCall
from loopsim.wire.api import Api
from loopsim.wire.history import History, Memory
from loopsim.wire.jsontext import SHAPE_ERRORS, Json, WireError, parse_object
from loopsim.wire.sdk_arguments import history_items

_NO_TOOLS: dict[str, Json] = {
    "chat": {"tool_choice": "none"},
    "responses": {"tool_choice": "none"},
    "cohere": {"tool_choice": "NONE"},
    "ollama": {"tools": []},
    "anthropic": {"tool_choice": {"type": "none"}},
    "gemini": {"toolConfig": {"functionCallingConfig": {"mode": "NONE"}}},
}


def with_notice(api: Api, body: bytes, notice: str, *, forbid_tools: bool) -> bytes:
    """The request with a last message from the user."""
    with suppress(*SHAPE_ERRORS):
        fields = parse_object(body)
        if not (added := history_items(api, [Message("user", notice)])):
            return body  # a bare prompt
        fields[api.history_key] = [*api.items(fields), *added]
        if forbid_tools and fields.get("tools"):
            fields |= _NO_TOOLS.get(api.name.removeprefix("invoke-"), {})
        return to_json(fields)
    return body


def open_calls(messages: Sequence[Message]) -> list[ToolCall]:
    """Those that have no result. Some providers use the same ids in every reply."""
    waiting: dict[str | None, list[ToolCall]] = {}
    for message in messages:
        for call in message.tool_calls:
            waiting.setdefault(call.id, []).append(call)
        if calls := waiting.get(message.call_id):
            calls.pop()
    return [call for calls in waiting.values() for call in calls]


def with_results(api: Api, body: bytes, result: str) -> bytes:
    """The request with this error for each call that has no result, if it would be refused."""
    with suppress(*SHAPE_ERRORS):
        fields, history = parse_object(body), History()
        items, turns = list(api.items(fields)), {}
        for index, item in enumerate(items):
            api.read_items([item], history, Memory())
            if history.turn and (calls := history.turn.tool_calls):
                turns[id(calls[0])] = index + 1, calls  # a turn may run over several items
        if history.has_gaps or not (history.breach or history.unanswered):
            return body
        unanswered = set(map(id, open_calls(history.messages)))
        for place, calls in reversed(turns.values()):
            missing = [call.id for call in calls if id(call) in unanswered]
            results = [Message("tool", result, call_id=each, is_error=True) for each in missing]
            turn = Message("assistant", tool_calls=calls)  # some results repeat their call's name
            whole = history_items(api, [turn, *results])
            items[place:place] = whole[len(history_items(api, [turn])) :]
        return to_json(fields | {api.history_key: items})
    return body


def asking_for_usage(api: Api, body: bytes) -> bytes | None:
    """Chat streams report usage only on request. None if there is no need to ask."""
    fields = parse_object(body)
    options = fields.get("stream_options") or {}
    asks = api.name in ("chat", "completions") and isinstance(options, dict)
    if not (asks and fields.get("stream")):
        return None
    asking = fields | {"stream_options": options | {"include_usage": True}}
    return None if options.get("include_usage") else to_json(asking)


def without_usage_chunks(lines: bytes) -> bytes:
    """A client that did not ask for that chunk would trip over its empty `choices`."""
    return b"".join(line for line in lines.splitlines(keepends=True) if not _is_usage_alone(line))


def _is_usage_alone(line: bytes) -> bool:
    if line.startswith(b"data:") and b'"usage"' in line:
        with suppress(WireError):
            chunk = parse_object(line[5:])
            return bool(chunk.get("usage")) and not chunk.get("choices")
    return False
