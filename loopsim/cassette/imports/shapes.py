"""Messages, replies and usage as exports hold them.

An export wraps a provider's or a framework's shapes in its own, and mixes them freely, so the
keys decide what a value is. A provider's whole response is left to `wire`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json, to_json

from loopsim.messages import Message, Reply, Request, StopReason, ToolCall, ToolSpec, Usage
from loopsim.wire import find_api
from loopsim.wire.jsontext import Json

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "tool-response"), "user"),
    **dict.fromkeys(
        ("assistant", "ai", "model", "tool-call", "function_call", "reasoning"), "assistant"
    ),
    **dict.fromkeys(("tool", "function", "function_call_output"), "tool"),
}
_WRAPPERS = ("kwargs", "data", "message", "message_content", "tool_call", "tool")
_LISTS = ("messages", "input", "contents", "generations", "choices", "output")
_CALLS = ("tool_use", "tool_call", "tool-call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "tool-result", "function_call_output")
_CALL_IDS = ("tool_call_id", "call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
# A key that only one API's response has, with the path of that API.
_RESPONSES = {
    "choices": "/chat/completions",
    "candidates": "/models/any:generateContent",
    "created_at": "/responses",
    "stop_reason": "/v1/messages",
}
_COUNTS = re.compile(
    r"(?:(?P<given>input|prompt)|(?P<made>output|completion|candidates)"
    r"|\w*cache(?:(?P<read>read|d)|(?P<written>write|creation))(?:input|content)?)"
    "(?:tokens|tokencount)?"
)
_CUT_OFF = ("length", "max_tokens")


def first(source: Any, *keys: str) -> Any:
    """The value of the first of these keys that has one."""
    if isinstance(source, dict):
        for key in keys:
            if (value := source.get(key)) is not None:
                return value
    return None


def parsed(value: Any) -> Any:
    """Exports hold JSON inside strings, sometimes twice over."""
    with suppress(ValueError):
        while isinstance(value, str) and value.startswith(("{", "[", '"')):
            value = from_json(value)
    return value


def as_text(value: Any) -> str:
    """A result or a prompt: a string, text parts, or any other JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and value and all(first(p, "type") == "text" for p in value):
        return "\n".join(as_text(first(part, "text", "content")) for part in value)
    return to_json(value).decode()


def moment(value: Any) -> float | None:
    """Unix seconds, from a date in ISO form or from a number in any unit down to nanoseconds."""
    if isinstance(value, str) and not value.isdigit():
        when = datetime.fromisoformat(value)
        return when.replace(tzinfo=when.tzinfo or UTC).timestamp()
    seconds = float(value or 0)
    while 1e11 < seconds < 1e20:
        seconds /= 1000
    return seconds or None


def items_in(value: Any, *, ends_only: bool = False) -> list[Json]:
    """The messages of a request or a reply, out of their wrappers but not yet read.

    `ends_only` leaves out all from the first reply up to the last.
    """
    value = parsed(value)
    if isinstance(value, list):
        if ends_only and (start := _reply_among(value, range(len(value)))) is not None:
            value = value[:start] + value[_reply_among(value, range(len(value))[::-1]) :]
        return [item for each in value for item in items_in(each, ends_only=ends_only)]
    if not isinstance(value, dict):
        return []
    if role_of(value := _unwrapped(value)):
        return [value]
    return items_in(first(value, *_LISTS, "content"), ends_only=ends_only)


def _reply_among(items: list[Any], positions: range) -> int | None:
    roles = (
        (at, isinstance(items[at], dict) and role_of(_unwrapped(items[at]))) for at in positions
    )
    return next((at for at, role in roles if role == "assistant"), None)


def _unwrapped(item: Json) -> Json:
    while "role" not in item and isinstance(inner := first(item, *_WRAPPERS), dict):
        kind = item["id"][-1] if "lc" in item else item.get("type")  # LangChain names the class
        item = {"type": kind, **inner}
    return item


def role_of(item: Json) -> str | None:
    name = str(item.get("role") or item.get("type")).strip().lower()
    return _ROLES.get(name.removesuffix("chunk").removesuffix("message"))


def read_item(item: Json) -> Iterator[Message]:
    """The results that a message carries, and then the rest of it. A system prompt is a user's."""
    role, content = role_of(item), first(item, "parts", "content", "contents")
    if role == "tool" and "parts" not in item and not _holds_results(content):
        yield _result(item)
        return
    texts, calls = [], []
    parts = [item] if item.get("type") in _CALLS else content
    for part in parts if isinstance(parts, list) else [as_text(parts)]:
        part = _unwrapped(part) if isinstance(part, dict) else {"text": part}
        kind = part.get("type") or "text"
        if inner := first(part, "function_response", "functionResponse", "toolResult"):
            yield _result(inner)
        elif kind in _RESULTS:
            yield _result(part)
        elif (inner := first(part, "function_call", "functionCall", "toolUse")) or kind in _CALLS:
            calls.append(read_call(inner or part))
        elif kind.endswith("text") and not part.get("thought"):
            texts.append(as_text(first(part, "text", "content")))
    listed = item.get("tool_calls") or first(item.get("additional_kwargs"), "tool_calls")
    listed = listed or [*filter(None, [item.get("function_call")])]
    calls = [*map(read_call, [*parsed(listed), *item.get("invalid_tool_calls", ())])] or calls
    text = "\n".join(filter(None, texts))
    if role == "assistant":
        yield Message("assistant", text, tuple(calls))
    elif text:
        yield Message("user", text)


def _holds_results(content: Any) -> bool:
    return isinstance(content, list) and any(first(part, "type") in _RESULTS for part in content)


def _result(part: Json) -> Message:
    text = as_text(first(part, "response", "result", "output", "content", "contents"))
    failed = bool(part.get("is_error")) or part.get("status") == "error"
    return Message("tool", text, call_id=first(part, *_CALL_IDS), is_error=failed)


def read_call(call: Json) -> ToolCall:
    call = _unwrapped(call)
    function = call.get("function") or call
    name = first(function, "name", "function_name", "toolName", "tool.name")
    arguments = as_text(first(function, "arguments", "args", "input", "tool.args")) or "{}"
    return ToolCall(str(first(call, *_CALL_IDS) or ""), str(name or ""), arguments)


def read_tools(declared: Any) -> Iterator[ToolSpec]:
    for tool in parsed(declared) or ():
        tool = parsed(first(first(tool, "tool"), "json_schema") or tool)
        tool = first(tool, "function") or tool
        if name := first(tool, "name"):
            yield ToolSpec(str(name))
        yield from read_tools(first(tool, "function_declarations", "functionDeclarations"))


def read_request(value: Any, system: Any = None, tools: Any = None) -> Request:
    """Each request repeats the history, so only its opening and its end are read."""
    value = parsed(value)
    settings = first(value, "config") or value
    prompts = [parsed(system) or first(settings, "system", "instructions", "system_instruction")]
    specs = [*read_tools(tools or first(settings, "tools"))]
    items = []
    for item in items_in(value, ends_only=True):
        if (role := role_of(item)) == "system":
            prompts += [message.text for message in read_item(item)]
        elif role == "tool" and _is_declaration(item):
            specs += read_tools([item["content"]])
        else:
            items.append(item)
    messages = tuple(message for item in items for message in read_item(item))
    if isinstance(prompt := first(value, "input") or value, str) and not messages:
        messages = (Message("user", prompt),)
    prompt = "\n\n".join(dict.fromkeys(filter(None, map(as_text, prompts))))
    return Request(messages, prompt, tuple(specs))


def _is_declaration(item: Json) -> bool:
    """Langfuse lists a request's tools among its messages."""
    return isinstance(item.get("content"), dict) and not first(item, *_CALL_IDS)


def read_reply(value: Any) -> Reply | None:
    document = parsed(value)
    for key, path in _RESPONSES.items():
        if isinstance(document, dict) and key in document and (api := find_api("POST", path)):
            reply = api.read_body(200, {}, to_json(document)).reply()
            if reply.text or reply.tool_calls:
                return replace(reply, native=None)
    items = [item for item in items_in(document) if role_of(item) == "assistant"]
    if isinstance(document, list) and document and all(first(c, "tool.name") for c in document):
        items = [{"role": "assistant", "tool_calls": document}]
    if not items:
        return Reply(as_text(value)) if document else None
    said = [message for item in items for message in read_item(item)]
    calls = tuple(call for message in said for call in message.tool_calls)
    about = {**items[-1], **(items[-1].get("response_metadata") or {})}
    stop = StopReason.TOOL_CALLS if calls else StopReason.COMPLETE
    if str(first(about, "finish_reason", "stop_reason")).lower() in _CUT_OFF:
        stop = StopReason.CUT_OFF
    usage = read_usage(first(about, "usage_metadata", "usage") or first(document, "usage_metadata"))
    text = "\n".join(message.text for message in said if message.text)
    return Reply(text, calls, stop, usage, model=str(first(about, "model_name", "model") or ""))


def read_usage(counts: Any) -> Usage | None:
    """Counts under any of their usual names, in which cached tokens are part of the input."""
    flat = {
        found.lastgroup: number
        for name, number in _numbers(counts)
        if number and (found := _COUNTS.fullmatch(name))
    }
    given, made, read, written = (flat.get(kind, 0) for kind in _COUNTS.groupindex)
    if read + written > given:  # so this source counts them apart
        given += read + written
    return Usage(given, made, read, written) if given or made else None


def _numbers(counts: Any, prefix: str = "") -> Iterator[tuple[str, int]]:
    for key, value in counts.items() if isinstance(counts, Mapping) else ():
        name = prefix + key.lower().replace("_", "").replace(".", "")
        if isinstance(value, int | float | str) and str(value).removesuffix(".0").isdecimal():
            yield name, int(float(value))
        else:
            yield from _numbers(value, name)
