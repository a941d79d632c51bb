"""A neutral request as each SDK's keyword arguments."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

from loopsim.messages import Message, Request, ToolCall
from loopsim.wire.api import Api
from loopsim.wire.gemini import CONTINUATION
from loopsim.wire.jsontext import Json

_TASK_BUDGET_BETA = "task-budgets-2026-03-13"


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}


def _arguments(call: ToolCall) -> Any:
    return json.loads(call.arguments or "{}")


def _turns(
    messages: Iterable[Message], parts: Callable[[Message], list[Json]], model_role: str, key: str
) -> list[Json]:
    """Alternating turns: a reply's results share one, and so do a pause and what follows it."""
    sides = groupby(messages, lambda m: model_role if m.role == "assistant" else "user")
    return [{"role": role, key: [p for m in side for p in parts(m)]} for role, side in sides]


def chat(request: Request) -> Json:
    def item(message: Message) -> Json:
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in message.tool_calls
        ]
        rest = _given(tool_calls=calls, tool_call_id=message.call_id)
        return message.native or {"role": message.role, "content": message.text, **rest}

    system = [{"role": "system", "content": request.system}] if request.system else []
    schema = request.output_schema
    return _given(
        messages=system + [item(message) for message in request.messages],
        tools=[{"type": "function", "function": tool} for tool in _tools(request, "parameters")],
        response_format=schema
        and {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}},
        tool_choice=_forbids_tools(request) and "none",
        max_completion_tokens=request.max_tokens,
    )


def responses(request: Request) -> Json:
    def items(message: Message) -> list[Json]:
        if message.role == "tool":
            output = {"call_id": message.call_id, "output": message.text}
            return [{"type": "function_call_output", **output}]
        text = [{"role": message.role, "content": message.text}] if message.text else []
        return message.native or text + [
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
            for c in message.tool_calls
        ]

    schema = request.output_schema
    return _given(
        input=[item for message in request.messages for item in items(message)],
        instructions=request.system,
        tools=[{"type": "function", "strict": False, **t} for t in _tools(request, "parameters")],
        text=schema and {"format": {"type": "json_schema", "name": "output", "schema": schema}},
        tool_choice=_forbids_tools(request) and "none",
        max_output_tokens=request.max_tokens,
    )


def anthropic(request: Request) -> Json:
    def blocks(message: Message) -> list[Json]:
        if message.role == "tool":
            result = {"tool_use_id": message.call_id, "content": message.text}
            return [{"type": "tool_result", **result, "is_error": message.is_error}]
        text = [{"type": "text", "text": message.text}] if message.text else []
        # A thinking block is signed for the turns before it.
        stale = ("thinking", "redacted_thinking") if message.detached else ()
        return [block for block in message.native or () if block["type"] not in stale] or text + [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": _arguments(c)}
            for c in message.tool_calls
        ]

    schema, advice = request.output_schema, request.task_budget
    task_budget = advice and {"type": "tokens", "total": advice.total}
    if task_budget and advice and advice.remaining is not None:
        task_budget["remaining"] = advice.remaining
    return _given(
        messages=_turns(request.messages, blocks, "assistant", "content"),
        system=request.system,
        tools=_tools(request, "input_schema"),
        output_config=_given(
            format=schema and {"type": "json_schema", "schema": schema}, task_budget=task_budget
        ),
        tool_choice=_forbids_tools(request) and {"type": "none"},
        betas=task_budget and [_TASK_BUDGET_BETA],
        max_tokens=request.max_tokens or 8192,
    )


def gemini(request: Request) -> Json:
    messages = list(request.messages)
    names = {call.id: call.name for message in messages for call in message.tool_calls}
    # Where the provider gave a call no id, the one that we made up must not go back to it.
    real_ids = {
        part["functionCall"].get("id")
        for message in messages
        for part in (message.native or {}).get("parts", ())
        if "functionCall" in part
    }

    def parts(message: Message) -> list[Json]:
        if message.role == "tool":
            result = {
                "name": names[message.call_id or ""],
                "response": {"error" if message.is_error else "output": message.text},
                **({"id": message.call_id} if message.call_id in real_ids else {}),
            }
            return [{"functionResponse": result}]
        if message.native:
            return list(message.native["parts"])
        text: list[Json] = [{"text": message.text}] if message.text else []
        return text + [
            {"functionCall": {"name": c.name, "args": _arguments(c)}} for c in message.tool_calls
        ]

    # A paused turn is resumed by sending the same request again, with its token.
    token = (messages[-1].native or {}).get(CONTINUATION)
    while token and messages[-1].role == "assistant":
        messages.pop()
    tools = _tools(request, "parameters_json_schema")
    config = _given(
        system_instruction=request.system,
        tools=tools and [{"function_declarations": tools}],
        tool_config=_forbids_tools(request) and {"function_calling_config": {"mode": "NONE"}},
        response_mime_type=request.output_schema and "application/json",
        response_json_schema=request.output_schema,
        max_output_tokens=request.max_tokens,
        continuation_token=token,
    )
    return {"contents": _turns(messages, parts, "model", "parts"), "config": config}


def history_items(api: Api, messages: Sequence[Message]) -> list[Json]:
    """User messages and tool results, as entries to add to a request's history in any API."""
    request, dialect = Request(messages), api.name.removeprefix("invoke-")
    if dialect in ("converse", "nova"):
        return _turns(messages, _converse_blocks, "assistant", "content")
    if dialect == "interactions":
        return [
            {"type": "function_result", "call_id": m.call_id, "result": m.text}
            if m.role == "tool"
            else {"type": "user_input", "content": [{"type": "text", "text": m.text}]}
            for m in messages
        ]
    write = {"responses": responses, "anthropic": anthropic, "gemini": gemini}.get(dialect, chat)
    return list(write(request).get(api.history_key, ()))


def _converse_blocks(message: Message) -> list[Json]:
    text = [{"text": message.text}]
    if message.role == "tool":
        return [{"toolResult": {"toolUseId": message.call_id, "content": text}}]
    return text


def _forbids_tools(request: Request) -> bool:
    return request.tool_choice == "none" and bool(request.tools)


def _tools(request: Request, schema_key: str) -> list[Json]:
    return [
        {"name": tool.name, "description": tool.description, schema_key: dict(tool.parameters)}
        for tool in request.tools
    ]
