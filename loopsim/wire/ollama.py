"""Ollama's own API. Its requests are close to Chat Completions, but it enforces no pairing."""

from __future__ import annotations

import json
from typing import ClassVar

from pydantic_core import to_json

from loopsim.messages import ErrorKind, Failure, Reply, Request, StopReason, ToolCall, Usage
from loopsim.wire.api import CREATED_AT_ISO, UNKNOWN_LABEL, Call
from loopsim.wire.chat import Chat
from loopsim.wire.context import ContextRules
from loopsim.wire.history import History, Memory
from loopsim.wire.jsontext import (
    Json,
    WireError,
    count,
    digest,
    dump_text,
    expect,
    optional,
    required,
    salvaged_arguments,
    text_of,
)
from loopsim.wire.reader import PieceReader
from loopsim.wire.writer import StreamWriter

_LABELS = {StopReason.CUT_OFF: "length", StopReason.UNKNOWN: UNKNOWN_LABEL}


def _read_call(source: Json, unnamed: str) -> ToolCall:
    function = required(source, "function", dict)
    arguments = dump_text(optional(function, "arguments", dict))
    return ToolCall(
        optional(source, "id", str) or unnamed, required(function, "name", str), arguments
    )


def _write_call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": salvaged_arguments(call.arguments)}
    return {"id": call.id, "function": function}


class OllamaReader(PieceReader):
    stops: ClassVar = {"stop": StopReason.COMPLETE, "length": StopReason.CUT_OFF}

    def feed(self, piece: bytes) -> None:
        super().feed(piece)
        if b"\n" in piece:  # each line is an event
            self.read_documents()

    def read_event(self, event: Json) -> None:
        self.identify(event)
        self.ended = event["done"]
        self.is_stream = self.is_stream or not self.ended
        self.label = optional(event, "done_reason", str) or "stop"
        message = optional(event, "message", dict)
        self.texts.append(optional(message, "content", str) or optional(event, "response", str))
        for source in optional(message, "tool_calls", list):
            self.open_call(len(self.calls), _read_call(source, f"call_{len(self.calls)}"))
        self.note_usage(Usage(count(event, "prompt_eval_count"), count(event, "eval_count")))

    def read_document(self, document: Json) -> None:
        self.read_event(document)


class OllamaWriter(StreamWriter):
    content_type = "application/x-ndjson"
    streams_arguments = False  # a call arrives whole

    def _line(self, head: Json, content: str = "", **parts: object) -> bytes:
        said: Json = {"message": {"role": "assistant", "content": content, **parts}}
        if "response" in self.document:
            said = {"response": content, **parts}
        return json.dumps({**head, **said}).encode() + b"\n"  # with no raw Unicode line breaks

    def _piece(self, content: str = "", **parts: object) -> bytes:
        head = {"model": self.reply.model, "created_at": CREATED_AT_ISO, "done": False}
        return self._line(head, content, **parts)

    def text(self, piece: str) -> bytes:
        return self._piece(piece)

    def reasoning(self, piece: str) -> bytes:
        return self._piece(thinking=piece)

    def whole_call(self, call: ToolCall) -> bytes:
        return self._piece(tool_calls=[_write_call(call)])

    def finish(self) -> bytes:
        return self._line(self.document)

    def error(self) -> bytes:
        return to_json(self.call.api.write_error(Failure(ErrorKind.SERVER))[1]) + b"\n"


class Ollama(Chat):
    name = "ollama"
    title = "Ollama"
    has_keep_alive = marks_refusals = False
    plain_error_key = "error"
    reader = OllamaReader
    writer = OllamaWriter

    def serves(self, path: str) -> bool:
        return path.endswith("/api/chat")

    def reports_usage(self, call: Call) -> bool:
        return True

    def read_settings(self, url: str, body: Json) -> Request:
        output = body.get("format")
        return Request(
            messages=(),
            system=optional(body, "system", str),
            output_schema={"type": "object"}
            if output == "json"
            else expect(output or {}, dict, "format") or None,
            model=required(body, "model", str),
            stream=body.get("stream") is not False,
            max_tokens=count(body, "options", "num_predict") or None,
        )

    def context_rules(self, body: Json) -> ContextRules:
        return ContextRules(truncates=body.get("truncate") is not False)

    def read_item(self, item: Json, history: History, memory: Memory) -> None:
        role, text = required(item, "role", str).lower(), text_of(item.get("content"))
        media = tuple(map(digest, optional(item, "images", list)))
        if role == "assistant":
            history.close_turn()
            history.unanswered.clear()
            calls = [_read_call(source, "") for source in optional(item, "tool_calls", list)]
            history.add_assistant(text, memory.with_ids(calls, history))
        elif role == "tool":
            name = item.get("tool_name") or item.get("name")
            history.add_result(history.answered(item.get("tool_call_id"), name), text, media)
        elif role == "system":
            history.add_system(text)
        else:
            history.add_user(text, media)

    def objection(self, body: Json, history: History) -> WireError | None:
        return None

    def write_reply(self, call: Call, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text}
        if reply.tool_calls:
            message["tool_calls"] = [_write_call(each) for each in reply.tool_calls]
        usage = reply.usage
        return {
            "model": reply.model,
            "created_at": CREATED_AT_ISO,
            **(
                {"message": message} if self.history_key == "messages" else {"response": reply.text}
            ),
            "done": True,
            "done_reason": _LABELS.get(reply.stop, "stop"),
            **({"prompt_eval_count": usage.input_tokens} if usage else {}),
            **({"eval_count": usage.output_tokens} if usage else {}),
        }

    def remember(self, call: Call, reply: Reply, document: Json, memory: Memory) -> None:
        memory.note_ids(reply.tool_calls, call.history)


class OllamaGenerate(Ollama):
    name = "ollama-generate"
    title = "Ollama Generate"
    history_key = "prompt"

    def serves(self, path: str) -> bool:
        return path.endswith("/api/generate")

    def items(self, body: Json) -> list[Json]:
        return [{"role": "user", "content": body.get("prompt"), "images": body.get("images")}]
