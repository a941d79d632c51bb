"""Streams that go wrong."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from loopsim.wire.writer import StreamWriter

_WORDS = ("and ", "then ", "there ", "is ", "one ", "more ", "thing ", "to ", "add ")


@dataclass(frozen=True, slots=True)
class StreamFault:
    """How a stream fails after the reply's text.

    `interval` is the pause before each piece of an endless stream. `on_piece` is told the text of
    each piece as it is made; a keep-alive has none.
    """

    kind: Literal[
        "endless-text",
        "endless-arguments",
        "endless-reasoning",
        "keep-alive",
        "stall",
        "close-early",
        "error",
    ]
    interval: float = 1.0
    on_piece: Callable[[str], None] | None = None


def faulty_stream(writer: StreamWriter, fault: StreamFault) -> Iterator[tuple[float, bytes]]:
    reply, kind = writer.reply, fault.kind
    opening = writer.start()
    if reply.text and kind != "endless-reasoning":  # reasoning comes before any text
        opening += writer.text(reply.text)
    write = writer.reasoning if kind == "endless-reasoning" else writer.text
    if kind == "endless-arguments" and reply.tool_calls and writer.streams_arguments:
        opening += writer.open_call(reply.tool_calls[0]) + writer.arguments('{"text": "')
        write = writer.arguments
    if opening:
        yield 0.0, opening

    if kind == "error":
        yield 0.0, writer.error()
    elif kind == "stall" or (kind == "keep-alive" and not writer.call.api.has_keep_alive):
        yield math.inf, b""
    elif kind != "close-early":
        for word in itertools.cycle(("",) if kind == "keep-alive" else _WORDS):
            if fault.on_piece:
                fault.on_piece(word)
            yield fault.interval, write(word) if word else writer.ping()
