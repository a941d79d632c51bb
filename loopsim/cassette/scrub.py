"""Removing secrets from an exchange before it is stored or shown."""

from __future__ import annotations

import json
import os
import re
import struct
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from zlib import crc32

from pydantic_core import from_json

from loopsim import secrets
from loopsim.secrets import Span
from loopsim.wire import HttpRequest

PLACEHOLDER = "__SCRUBBED__"

# A header of any other name might hold a key, and replay needs none of them.
_KEPT_HEADERS = (
    "content-type",
    "anthropic-version",
    "anthropic-beta",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
)
# The fields in which a stream sends a text piece by piece.
_STREAMED = frozenset(
    ("content", "text", "delta", "arguments", "partial_json", "input", "refusal", "transcript"),
) | {"thinking", "reasoning", "reasoning_content", "stringValue", "response"}
_KEPT_COOKIES = 32
_EVENT_DATA = re.compile(r"(?<=^data:)( ?)([^\r\n]+)", re.M)
_JSON_LINES, _LINE = re.compile(r"\{[^\n]*\}\r?\n\{"), re.compile(r"^()([^\r\n]+)", re.M)
_WRAPPED = re.compile(r'(?<="bytes":")[A-Za-z0-9+/]{2,}={0,2}')

_Piece = tuple[int, dict[str, Any], str]  # the event's number, and where in it the text is


class Scrubber:
    """Knows the secret environment variables, common shapes of key, and what it has been shown."""

    def __init__(
        self, environ: Mapping[str, str] | None = None, env_folders: Iterable[Path] = ()
    ) -> None:
        self._known: dict[str, re.Pattern[str]] = {}
        self._cookies: dict[str, re.Pattern[str]] = {}
        self.learn_environment(os.environ if environ is None else environ)
        for variables in secrets.env_files(env_folders):
            self.learn_environment(variables)
            self._learn(secrets.in_environment(variables, is_private=True), self._known)

    def learn_environment(self, environ: Mapping[str, str]) -> list[re.Pattern[str]]:
        found = [*secrets.in_environment(environ), *secrets.identifying(environ)]
        return self._learn(found, self._known)

    def learn_from(self, request: HttpRequest, headers: Mapping[str, str]) -> list[re.Pattern[str]]:
        """A key, cookie or account id that travels in its proper place may be quoted elsewhere.

        Returns the patterns of those that are new.
        """
        for stale in list(self._cookies)[:-_KEPT_COOKIES]:  # some hosts set one on every reply
            del self._cookies[stale]
        in_url = (unquote(request.url[start:end]) for start, end in secrets.url_spans(request.url))
        new = self._learn(in_url, self._known)
        for side in (request.headers, headers):
            new += self._learn(secrets.in_headers(side), self._known)
            new += self._learn(secrets.in_cookies(side), self._cookies)
        return new

    @staticmethod
    def _learn(values: Iterable[str], known: dict[str, re.Pattern[str]]) -> list[re.Pattern[str]]:
        new = {
            value: secrets.spellings(value)
            for value in values
            if secrets.is_distinctive(value) and value not in known and value != PLACEHOLDER
        }
        known |= new
        return list(new.values())

    def text(self, text: str) -> str:
        return _replace([text], self._spans(text))[0]

    def url(self, url: str) -> str:
        return _replace([url], [*self._spans(url), *secrets.url_spans(url)])[0]

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        lowered = {name.lower(): value for name, value in headers.items()}
        return {name: self.text(lowered[name]) for name in _KEPT_HEADERS if name in lowered}

    def request_body(self, body: bytes) -> bytes:
        return self.text(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def reply_body(self, body: bytes) -> bytes:
        """Only events that held part of a secret are rewritten; the others keep their bytes."""
        if len(body) > 12 and crc32(body[:8]).to_bytes(4) == body[8:12]:
            return self._frames(body)
        text = body.decode(errors="surrogateescape")
        is_json_lines = _JSON_LINES.match(text)
        if text.lstrip().startswith(("[", "{")) and not is_json_lines:
            document = _parse(text)
            if self._scrub_events(document if isinstance(document, list) else [document]):
                text = json.dumps(document)
        else:
            parts = (_LINE if is_json_lines else _EVENT_DATA).split(text)
            events = [_parse(data) for data in parts[2::3]]
            for number in self._scrub_events(events):
                parts[2 + 3 * number] = json.dumps(events[number], separators=(",", ":"))
            text = "".join(parts)
        return self.text(text).encode(errors="surrogateescape")

    def _frames(self, body: bytes) -> bytes:
        """Amazon's binary stream, whose sizes and checksums must stay right."""
        heads, payloads = [], []
        while 16 <= (size := int.from_bytes(body[:4])) <= len(body):
            start = 12 + int.from_bytes(body[4:8])
            heads.append(body[12:start])
            payloads.append(body[start : size - 4].decode(errors="surrogateescape"))
            body = body[size:]
        wrapped = [_WRAPPED.search(payload) for payload in payloads]
        texts = [
            b64decode(inner[0] + "==").decode(errors="surrogateescape") if inner else payload
            for inner, payload in zip(wrapped, payloads, strict=True)
        ]
        events = [_parse(text) for text in texts]
        for number in self._scrub_events(events):
            texts[number] = json.dumps(events[number], separators=(",", ":"))
        frames = []
        for head, payload, inner, text in zip(heads, payloads, wrapped, texts, strict=True):
            data = self.text(text).encode(errors="surrogateescape")
            data = payload.replace(inner[0], b64encode(data).decode()).encode() if inner else data
            sizes = struct.pack(">II", 16 + len(head) + len(data), len(head))
            frame = sizes + crc32(sizes).to_bytes(4) + head + data
            frames.append(frame + crc32(frame).to_bytes(4))
        return b"".join(frames)

    def _scrub_events(self, events: list[Any]) -> set[int]:
        channels: dict[tuple[Any, ...], list[_Piece]] = defaultdict(list)
        token_lists: list[_Piece] = []
        for number, event in enumerate(events):
            for channel, holder, key in _fields(event, ()):
                is_tokens = key.startswith("logprobs")
                (token_lists if is_tokens else channels[channel]).append((number, holder, key))
        changed = set()
        for pieces in channels.values():
            texts = [holder[key] for _, holder, key in pieces]
            scrubbed = _replace(texts, self._spans("".join(texts)))
            for (number, holder, key), text in zip(pieces, scrubbed, strict=True):
                if text != holder[key]:
                    holder[key] = text
                    changed.add(number)
        if changed:  # log probabilities spell the same text out again, a token at a time
            for number, holder, key in token_lists:
                holder[key] = [] if isinstance(holder[key], list) else None
                changed.add(number)
        return changed

    def _spans(self, text: str) -> list[Span]:
        patterns = (*self._known.values(), *self._cookies.values())
        return secrets.shaped(text) + [m.span() for p in patterns for m in p.finditer(text)]


def _parse(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError):  # an array stream that was cut off
        return from_json(text.encode(errors="replace"), allow_partial="trailing-strings")
    return None


def _fields(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any, str]]:
    """Each streamed field, with a name that is the same for all the pieces of one text."""
    if isinstance(value, list):
        for item in value:
            yield from _fields(item, path)
    elif isinstance(value, dict):
        path += (str(value.get("index", value.get("output_index")) or 0),)
        for key, item in value.items():
            if item and (
                key.startswith("logprobs") or (key in _STREAMED and isinstance(item, str))
            ):
                yield (*path, key), value, key
            else:
                yield from _fields(item, (*path, key))


def _replace(pieces: list[str], spans: list[Span]) -> list[str]:
    """Replace spans of the joined pieces. The placeholder goes in the piece where a span starts."""
    if not spans:
        return pieces
    merged = secrets.merged(spans)[::-1]
    whole, result, position, piece_end = "".join(pieces), [], 0, 0
    for piece in pieces:
        piece_end += len(piece)
        kept = []
        while merged and merged[-1][0] < piece_end:
            start, end = merged.pop()
            # A number stays a number, or the JSON around it would break.
            is_number = whole[start:end].isdigit() and whole[max(0, start - 1) : start] in " :,["
            stand_in = "9" * (end - start) if is_number and start else PLACEHOLDER
            kept += [whole[position:start], stand_in]
            position = end
        result.append("".join(kept) + whole[position:piece_end])
        position = max(position, piece_end)
    return result
