"""Amazon's binary event stream, in which Bedrock frames a streamed reply."""

from __future__ import annotations

import base64
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from zlib import crc32

from pydantic_core import from_json, to_json

from loopsim.wire.jsontext import SHAPE_ERRORS, Json

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_STRING = 7
_PRELUDE, _CHECKSUM = 12, 4
_NAME = re.compile(rb":(event|exception)-type\x07(..)", re.DOTALL)


def frame(name: str, payload: Json, kind: str = "event") -> bytes:
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH", len(key), key.encode(), _STRING, len(text)) + text.encode()
        for key, text in fields.items()
    )
    body = to_json(payload)
    sizes = struct.pack(">II", _PRELUDE + len(headers) + len(body) + _CHECKSUM, len(headers))
    message = sizes + crc32(sizes).to_bytes(4) + headers + body
    return message + crc32(message).to_bytes(4)


def take_events(unread: bytearray) -> Iterator[Json]:
    """Remove the whole frames from `unread`, and give each as `{its name: its payload}`.

    A `chunk` gives the model's own event that it wraps, and an exception gives an error.
    """
    while _PRELUDE <= (size := int.from_bytes(unread[:4])) <= len(unread):
        start = _PRELUDE + int.from_bytes(unread[4:8])
        headers, body = bytes(unread[_PRELUDE:start]), bytes(unread[start : size - _CHECKSUM])
        del unread[:size]
        if found := _NAME.search(headers):
            with suppress(*SHAPE_ERRORS):
                name = headers[found.end() :][: int.from_bytes(found[2])].decode()
                payload = from_json(body)
                if found[1] == b"exception":
                    yield {"error": {**payload, "type": name}}
                elif name == "chunk":
                    yield from_json(base64.b64decode(payload["bytes"]))
                else:
                    yield {name: payload}
