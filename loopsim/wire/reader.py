"""Assembling a reply from its bytes, in any framing: documents, SSE or binary frames."""

from __future__ import annotations

import codecs
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from pydantic_core import from_json

from loopsim.messages import Failure, Reply, StopReason, ToolCall, Usage
from loopsim.wire.eventstream import take_events
from loopsim.wire.failures import read_failure
from loopsim.wire.jsontext import SHAPE_ERRORS, Json, expect, optional

_decode = json.JSONDecoder().raw_decode
_LINE_END = re.compile(r"\r\n|\n|\r")
_BETWEEN_DOCUMENTS = re.compile(r"[\s\[\],]*")


class StreamReader(ABC):
    """Feed it a body in pieces of any size. It skips what it cannot read, and never raises."""

    def __init__(self) -> None:
        self.id = ""
        self.model = ""
        self.label = ""  # the provider's own word for why the turn ended
        self.usage: Usage | None = None
        self.failure: Failure | None = None
        self.ended = False
        self.is_stream = False
        self._frames: bytearray | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._opening = ""  # the first character, which tells the framing
        self._unread: list[str] = []
        self._data: list[str] = []
        self._after_return = False

    @abstractmethod
    def read_document(self, document: Json) -> None:
        """Take a whole reply that was not streamed."""

    @abstractmethod
    def read_event(self, event: Json) -> None: ...

    @abstractmethod
    def assemble(self) -> Reply:
        """The text, calls, native form and stop reason of what has been read."""

    def feed(self, piece: bytes) -> None:
        if not self._opening and piece.startswith(b"\0"):  # the length of a binary frame
            self._opening, self._frames, self.is_stream = "\0", bytearray(), True
        if self._frames is not None:
            self._frames += piece
            for event in take_events(self._frames):
                self.take(event)
            return
        text = self._decoder.decode(piece)
        if not self._opening:
            text = text.lstrip()
            self._opening = text[:1]
            self.is_stream = self._opening == "["
        if not text:
            return
        if self._opening in "{[":
            self._unread.append(text)
            return
        *lines, rest = _LINE_END.split(text.removeprefix("\n") if self._after_return else text)
        self._after_return = text.endswith("\r")
        for line in lines:
            self._read_line("".join([*self._unread, line]))
            self._unread.clear()
        self._unread.append(rest)

    def result(self) -> Reply | Failure:
        reply = self.reply()
        return self.failure or reply

    def reply(self) -> Reply:
        """What has arrived so far, even if an error followed it."""
        self.read_documents()
        try:
            part = self.assemble()
        except SHAPE_ERRORS:
            part = Reply(stop=StopReason.UNKNOWN)
        stop = part.stop if self.ended else StopReason.CUT_OFF
        return Reply(part.text, part.tool_calls, stop, self.usage, self.id, self.model, part.native)

    def identify(self, source: Json, id_key: str = "id", model_key: str = "model") -> None:
        self.id = optional(source, id_key, str) or self.id
        self.model = optional(source, model_key, str) or self.model

    def note_usage(self, usage: Usage) -> None:
        self.usage = usage if usage.total else self.usage

    def take(self, event: Json) -> None:
        """Read one event that came some other way, such as over a WebSocket."""
        self._take(self.read_event, event)

    def _read_line(self, line: str) -> None:
        self.is_stream = self.is_stream or line.startswith(("data:", "event:", "id:", ":"))
        if line.startswith("data:"):
            self._data.append(line[5:])
        elif not line and self._data:
            data, self._data = "\n".join(self._data).strip(), []
            if data == "[DONE]":
                self.read_sentinel()
            else:
                with suppress(ValueError):
                    self.take(from_json(data))

    def read_sentinel(self) -> None:  # noqa: B027
        """Take `[DONE]`, which means nothing in most APIs."""

    def read_documents(self) -> None:
        if self._opening not in ("{", "["):
            return
        text, position = "".join(self._unread), 0
        read = self.read_document if self._opening == "{" else self.read_event
        with suppress(ValueError, RecursionError):
            while gap := _BETWEEN_DOCUMENTS.match(text, position):
                document, position = _decode(text, gap.end())
                self._take(read, document)
        self._unread = [text[position:]]

    def _take(self, read: Callable[[Json], None], document: Json) -> None:
        with suppress(*SHAPE_ERRORS):
            if document.get("error") or document.get("type") == "error":
                self.failure = read_failure(200, {}, document)
            read(document)


class PieceReader(StreamReader):
    """For replies that are only text and calls, with nothing that has to go back unchanged."""

    stops: ClassVar[Mapping[str, StopReason]]

    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []
        self.calls: dict[int, tuple[ToolCall, list[str]]] = {}

    def open_call(self, index: int, call: ToolCall) -> None:
        self.calls[index] = call, [call.arguments]

    def add_arguments(self, index: int, piece: str) -> None:
        self.calls[index][1].append(expect(piece, str, "arguments"))

    def assemble(self) -> Reply:
        calls = [replace(c, arguments="".join(pieces) or "{}") for c, pieces in self.calls.values()]
        stop = self.stops.get(self.label, StopReason.UNKNOWN)
        if calls and stop is StopReason.COMPLETE:
            stop = StopReason.TOOL_CALLS
        return Reply("".join(self.texts), tuple(calls), stop)
