"""Cohere's v2 chat. Its requests are close to Chat Completions, and its replies are not."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

from loopsim.messages import Reply, Request, StopReason, ToolCall, Usage
from loopsim.wire.api import UNKNOWN_LABEL, Call
from loopsim.wire.chat import Chat, read_call, write_call
from loopsim.wire.history import History, Memory
from loopsim.wire.jsontext import Json, as_text, count, optional, text_of
from loopsim.wire.reader import PieceReader
from loopsim.wire.writer import BlockWriter, named_event

_LABELS = {
    StopReason.COMPLETE: "COMPLETE",
    StopReason.TOOL_CALLS: "TOOL_CALL",
    StopReason.CUT_OFF: "MAX_TOKENS",
    StopReason.UNKNOWN: UNKNOWN_LABEL.upper(),
}


class CohereReader(PieceReader):
    stops: ClassVar = {label: stop for stop, label in _LABELS.items()} | {
        "STOP_SEQUENCE": StopReason.COMPLETE,
        "TIMEOUT": StopReason.CUT_OFF,
    }

    def read_document(self, document: Json) -> None:
        self.identify(document)
        message = document["message"]
        self.texts += optional(message, "tool_plan", str), text_of(message.get("content"))
        for index, source in enumerate(optional(message, "tool_calls", list)):
            self.open_call(index, read_call(source))
        self._end(document)

    def read_event(self, event: Json) -> None:
        self.identify(event)
        kind, index = event["type"], count(event, "index")
        message = optional(optional(event, "delta", dict), "message", dict)
        if kind == "tool-plan-delta":
            self.texts.append(optional(message, "tool_plan", str))
        elif kind in ("content-start", "content-delta"):
            self.texts.append(optional(message["content"], "text", str))
        elif kind == "tool-call-start":
            self.open_call(index, read_call(message["tool_calls"]))
        elif kind == "tool-call-delta":
            self.add_arguments(index, message["tool_calls"]["function"]["arguments"])
        elif kind == "message-end":
            self._end(event["delta"])

    def _end(self, source: Json) -> None:
        self.label, self.ended = optional(source, "finish_reason", str), True
        usage = optional(source, "usage", dict)
        tokens = usage.get("tokens") or usage.get("billed_units")
        sides = count(tokens, "input_tokens"), count(tokens, "output_tokens")
        self.note_usage(Usage(*sides, count(usage, "cached_tokens")))


class CohereWriter(BlockWriter):
    takes_objects = False

    def _event(self, name: str, **message: Any) -> bytes:
        return named_event(name, index=self.index, delta={"message": message})

    def closing(self) -> bytes:
        name = "tool-call-end" if self.kind == "call" else "content-end"
        return named_event(name, index=self.index)

    def start(self) -> bytes:
        delta = {"message": {"role": "assistant"}}
        return named_event("message-start", id=self.reply.id, delta=delta)

    def _prose(self, kind: str, piece: str) -> bytes:
        opening = b""
        if self.kind != kind:
            opening = self.next_block(kind)
            opening += self._event("content-start", content={"type": kind, kind: ""})
        return opening + self._event("content-delta", content={kind: piece})

    def text(self, piece: str) -> bytes:
        if self.reply.tool_calls:
            return named_event("tool-plan-delta", delta={"message": {"tool_plan": piece}})
        return self._prose("text", piece)

    def reasoning(self, piece: str) -> bytes:
        return self._prose("thinking", piece)

    def open_call(self, call: ToolCall) -> bytes:
        opening = write_call(replace(call, arguments=""))
        return self.next_block("call") + self._event("tool-call-start", tool_calls=opening)

    def arguments(self, piece: str) -> bytes:
        return self._event("tool-call-delta", tool_calls={"function": {"arguments": piece}})

    def finish(self) -> bytes:
        delta = {key: self.document.get(key) for key in ("finish_reason", "usage")}
        return self.close_block() + named_event("message-end", delta=delta)

    def error(self) -> bytes:
        return named_event(
            "message-end", delta={"finish_reason": "ERROR", "error": "internal error"}
        )


class Cohere(Chat):
    name = "cohere"
    title = "Cohere"
    marks_refusals = has_loose_labels = False
    id_prefix = "chat_"
    plain_error_key = "message"
    reader = CohereReader
    writer = CohereWriter
    overflow_message = "too many tokens: the prompt cannot exceed 128000 - received 131072."

    def serves(self, path: str) -> bool:
        return path.endswith("/v2/chat")

    def reports_usage(self, call: Call) -> bool:
        return True

    def read_settings(self, url: str, body: Json) -> Request:
        output = optional(body, "response_format", dict)
        as_chat = {
            "tool_choice": optional(body, "tool_choice", str).lower(),
            "response_format": {"type": output.get("type"), "schema": output.get("json_schema")},
        }
        return super().read_settings(url, body | as_chat)

    def read_item(self, item: Json, history: History, memory: Memory) -> None:
        content = item.get("content") or item.get("tool_plan")
        if isinstance(content, list):
            content = [
                as_text(p["document"].get("data")) if "document" in p else p for p in content
            ]
        super().read_item({**item, "content": content}, history, memory)

    def write_reply(self, call: Call, reply: Reply) -> Json:
        said: Json = {"content": [{"type": "text", "text": reply.text}]}
        if reply.tool_calls:
            said = {"tool_plan": reply.text, "tool_calls": list(map(write_call, reply.tool_calls))}
        label = _LABELS.get(reply.stop, "COMPLETE")
        document = {
            "id": reply.id,
            "finish_reason": label,
            "message": {"role": "assistant", **said},
        }
        if usage := reply.usage:
            tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
            counts = {
                "tokens": tokens,
                "billed_units": tokens,
                "cached_tokens": usage.cached_tokens,
            }
            return {**document, "usage": counts}
        return document
