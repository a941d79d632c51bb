"""Gemini Interactions: a conversation as steps, which the server stores."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

from loopsim.messages import ErrorKind, Reply, Request, StopReason, ToolCall, ToolSpec, Usage
from loopsim.wire.api import CREATED_AT_ISO, UNKNOWN_LABEL, Call, tool_spec
from loopsim.wire.gemini import GoogleApi
from loopsim.wire.history import History, Memory, StoredTurn
from loopsim.wire.jsontext import (
    Json,
    WireError,
    as_text,
    count,
    dump_text,
    media_of,
    optional,
    required,
    salvaged_arguments,
    text_of,
)
from loopsim.wire.reader import PieceReader
from loopsim.wire.writer import BlockWriter, data_event

PATH = r"/v1(?:alpha|beta\d?)?(?:/projects/[^/]+/locations/[^/]+)?/interactions"
_LABELS = {
    StopReason.COMPLETE: "completed",
    StopReason.TOOL_CALLS: "requires_action",
    StopReason.PAUSE: "requires_continuation",
    StopReason.CUT_OFF: "incomplete",
    StopReason.UNKNOWN: UNKNOWN_LABEL,
}
_CONTENT = ("text", "image", "audio", "video", "document")  # input that is not wrapped in a step


def _read_call(step: Json) -> ToolCall:
    arguments = dump_text(step["arguments"]) if step.get("arguments") else ""
    return ToolCall(required(step, "id", str), required(step, "name", str), arguments)


def _call_step(call: ToolCall) -> Json:
    arguments = salvaged_arguments(call.arguments)
    return {"type": "function_call", "id": call.id, "name": call.name, "arguments": arguments}


def _write_usage(usage: Usage) -> Json:
    return {
        "total_input_tokens": usage.input_tokens,
        "total_output_tokens": usage.output_tokens - usage.reasoning_tokens,
        "total_thought_tokens": usage.reasoning_tokens,
        "total_cached_tokens": usage.cached_tokens,
        "total_tokens": usage.total,
    }


class InteractionsReader(PieceReader):
    stops: ClassVar = {label: stop for stop, label in _LABELS.items()} | {
        "budget_exceeded": StopReason.CUT_OFF
    }

    def read_document(self, document: Json) -> None:
        self.identify(document)
        self.label, self.ended = required(document, "status", str), True
        self._read_usage(document.get("usage"))
        if steps := optional(document, "steps", list):
            self.texts, self.calls = [], {}
            for index, step in enumerate(steps):
                self._read_step(index, step)

    def read_event(self, event: Json) -> None:
        kind, index = event["event_type"], count(event, "index")
        if kind == "interaction.completed":
            self.read_document(event["interaction"])
        elif kind == "interaction.created":
            self.identify(event["interaction"])
        elif kind == "step.start":
            self._read_step(index, event["step"])
        elif kind == "step.delta":
            self._read_usage(optional(event, "metadata", dict).get("total_usage"))
            self.texts.append(optional(event["delta"], "text", str))
            if event["delta"].get("type") == "arguments_delta":
                self.add_arguments(index, optional(event["delta"], "arguments", str))

    def _read_step(self, index: int, step: Json) -> None:
        if step.get("type") == "function_call":
            self.open_call(index, _read_call(step))
        elif step.get("type") == "model_output":
            self.texts.append(text_of(step.get("content")))

    def _read_usage(self, usage: Any) -> None:
        taken_in, tool_use, output, thoughts, cached = (
            count(usage, f"total_{key}_tokens")
            for key in ("input", "tool_use", "output", "thought", "cached")
        )
        self.note_usage(Usage(taken_in + tool_use, output + thoughts, cached, 0, thoughts))


class InteractionsWriter(BlockWriter):
    def _event(self, name: str, **fields: Any) -> bytes:
        return b"event: %b\n%b" % (name.encode(), data_event({"event_type": name, **fields}))

    def closing(self) -> bytes:
        return self._event("step.stop", index=self.index)

    def _open(self, step: Json) -> bytes:
        return self.next_block(step["type"]) + self._event(
            "step.start", index=self.index, step=step
        )

    def _delta(self, kind: str, piece: str, **delta: Any) -> bytes:
        opening = b"" if self.kind == kind else self._open({"type": kind})
        usage = self.usage_after(piece)
        totals = {"metadata": {"total_usage": _write_usage(usage)}} if usage else {}
        return opening + self._event("step.delta", index=self.index, delta=delta, **totals)

    def start(self) -> bytes:
        opening = {"id": self.reply.id, "model": self.reply.model, "status": "in_progress"}
        return self._event("interaction.created", interaction=opening)

    def text(self, piece: str) -> bytes:
        return self._delta("model_output", piece, type="text", text=piece)

    def reasoning(self, piece: str) -> bytes:
        content = {"type": "text", "text": piece}
        return self._delta("thought", piece, type="thought_summary", content=content)

    def open_call(self, call: ToolCall) -> bytes:
        return self._open(_call_step(replace(call, arguments="{}")))

    def arguments(self, piece: str) -> bytes:
        return self._delta("function_call", piece, type="arguments_delta", arguments=piece)

    def finish(self) -> bytes:
        summary = {key: value for key, value in self.document.items() if key != "steps"}
        return self.close_block() + self._event("interaction.completed", interaction=summary)

    def error(self) -> bytes:
        return self._event("error", error={"code": "api_error", "message": "Internal error."})


class Interactions(GoogleApi):
    name = "interactions"
    title = "Gemini Interactions"
    history_key = "input"
    marks_refusals = has_loose_labels = False
    id_prefix = "v1_"
    reader = InteractionsReader
    writer = InteractionsWriter

    def serves(self, path: str) -> bool:
        return re.search(PATH + "$", path) is not None

    def read_settings(self, url: str, body: Json) -> Request:
        choice = optional(body, "generation_config", dict).get("tool_choice")
        allowed = optional(choice, "allowed_tools", dict) if isinstance(choice, dict) else {}
        mode, names = allowed.get("mode", choice), optional(allowed, "tools", list)
        outputs = body.get("response_format") or []
        schemas = (
            optional(output, "schema", dict) or {"type": "object"}
            for output in (outputs if isinstance(outputs, list) else [outputs])
            if output.get("mime_type") == "application/json"
        )
        return Request(
            messages=(),
            system=optional(body, "system_instruction", str),
            tool_choice="none" if mode == "none" else "required" if mode == "any" else "auto",
            forced_tool=names[0] if mode == "any" and len(names) == 1 else None,
            output_schema=next(schemas, None),
            model=optional(body, "model", str) or optional(body, "agent", str),
            stream=bool(body.get("stream")),
            max_tokens=count(body, "generation_config", "max_output_tokens") or None,
        )

    def items(self, body: Json) -> list[Any]:
        given = body.get("input") or []
        if isinstance(given, str):
            return [{"type": "text", "text": given}]
        return given if isinstance(given, list) else [given]

    def read_tool(self, tool: Json) -> Iterable[ToolSpec]:
        if tool.get("type") == "function":
            yield tool_spec(tool, tool.get("parameters"))

    def read_item(self, item: Json, history: History, memory: Memory) -> None:
        kind = item.get("type")
        content = [item] if kind in _CONTENT else item.get("content")
        if kind == "function_call":
            call = _read_call(item)
            history.add_assistant(calls=[replace(call, arguments=call.arguments or "{}")])
        elif kind == "function_result":
            if not history.last_calls:
                history.reject(WireError("A function result must follow a function call."))
            call_id, result = (
                history.answered(item.get("call_id"), item.get("name")),
                item["result"],
            )
            is_error = bool(item.get("is_error"))
            history.add_result(call_id, as_text(result), media_of(result), is_error=is_error)
        elif kind == "model_output":
            history.add_assistant(text_of(content))
        elif kind == "system_input":
            history.add_system(text_of(content))
        elif kind == "user_input" or kind in _CONTENT:
            history.add_user(text_of(content), media_of(content))

    def earlier_turn(self, body: Json, memory: Memory) -> StoredTurn | None:
        previous = optional(body, "previous_interaction_id", str)
        if previous and previous not in memory.turns:
            raise WireError(f"Interaction {previous} was not found.", kind=ErrorKind.NOT_FOUND)
        return memory.turns.get(previous)

    def write_reply(self, call: Call, reply: Reply) -> Json:
        said = {"type": "model_output", "content": [{"type": "text", "text": reply.text}]}
        return {
            "id": reply.id,
            "model": reply.model,
            "status": _LABELS.get(reply.stop, "completed"),
            "created": CREATED_AT_ISO,
            "steps": [said] * bool(reply.text) + [_call_step(each) for each in reply.tool_calls],
            **({"continuation_token": reply.id} if reply.stop is StopReason.PAUSE else {}),
            **({"usage": _write_usage(reply.usage)} if reply.usage else {}),
        }

    def remember(self, call: Call, reply: Reply, document: Json, memory: Memory) -> None:
        if call.fields.get("store") is not False:
            memory.turns[reply.id] = StoredTurn(call.history, document["steps"], document=document)
