"""Writing a reply as the events of a stream."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from loopsim.messages import Reply, StopReason, ToolCall, Usage
from loopsim.wire.jsontext import Json, dump_text, object_arguments, salvaged_arguments

if TYPE_CHECKING:
    from loopsim.wire.api import Call


class StreamWriter(ABC):
    """The events of one streamed reply. Each method returns the bytes that come next."""

    content_type = "text/event-stream; charset=utf-8"
    streams_arguments = True

    def __init__(self, call: Call, reply: Reply, document: Json) -> None:
        self.call = call
        self.reply = reply
        self.document = document  # the same reply, as it would be sent whole
        self._sent_chars = 0

    def usage_after(self, piece: str) -> Usage | None:
        """The running total once `piece` is sent, if the reply asks for running totals."""
        usage = self.reply.usage
        if not (usage and self.reply.running_totals):
            return None
        self._sent_chars += len(piece)
        share = self._sent_chars / (self.reply.as_message().chars or 1)
        spoken = int((usage.output_tokens - usage.reasoning_tokens) * share)
        return replace(usage, output_tokens=usage.reasoning_tokens + spoken)

    def whole(self) -> bytes:
        events = [self.start(), self.text(self.reply.text) if self.reply.text else b""]
        events += map(self.whole_call, self.reply.tool_calls)
        return b"".join(events) + self.finish()

    def whole_call(self, call: ToolCall) -> bytes:
        return self.open_call(call) + self.arguments(call.arguments)

    def start(self) -> bytes:
        return b""

    @abstractmethod
    def text(self, piece: str) -> bytes: ...

    def reasoning(self, piece: str) -> bytes:
        return self.text(piece)

    def open_call(self, call: ToolCall) -> bytes:
        return b""

    def arguments(self, piece: str) -> bytes:
        return b""

    @abstractmethod
    def finish(self) -> bytes: ...

    @abstractmethod
    def error(self) -> bytes: ...

    def ping(self) -> bytes:
        return b": keep-alive\n\n"


class BlockWriter(StreamWriter):
    """For streams of numbered blocks, in which one is closed before the next is opened."""

    takes_objects = True  # arguments are an object once the block is whole
    index = -1
    kind = ""  # of the open block

    @abstractmethod
    def closing(self) -> bytes: ...

    def close_block(self) -> bytes:
        return self.closing() if self.kind else b""

    def next_block(self, kind: str) -> bytes:
        closing = self.close_block()
        self.kind, self.index = kind, self.index + 1
        return closing

    def whole_call(self, call: ToolCall) -> bytes:
        # Such an API sends broken JSON only as the start of an object that was cut off.
        cut_off = self.reply.stop is StopReason.CUT_OFF
        if self.takes_objects and object_arguments(call.arguments, partial=cut_off) is None:
            call = replace(call, arguments=dump_text(salvaged_arguments(call.arguments)))
        return super().whole_call(call)


def data_event(document: Json) -> bytes:
    return b"data: %b\n\n" % to_json(document)


def named_event(name: str, /, **fields: Any) -> bytes:
    return b"event: %b\n%b" % (name.encode(), data_event({"type": name, **fields}))


def events_in(lines: bytes) -> list[bytes]:
    """The JSON of each event in whole lines of a stream, for framing it in another way."""
    return [
        line[5:].strip() for line in lines.split(b"\n") if line.startswith((b"data: {", b"data:{"))
    ]
