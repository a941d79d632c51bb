"""Which requests cost tokens, and how many, even in an API that we do not speak."""

from __future__ import annotations

import re
import threading
from contextlib import suppress
from dataclasses import replace

from loopsim.messages import Reply, Usage, estimate_tokens
from loopsim.wire.api import Api
from loopsim.wire.jsontext import WireError, count, parse_object
from loopsim.wire.registry import path_of
from loopsim.wire.websocket import WebSocketTurn, speaks_websocket

_NOT_GENERATING = re.compile(r"embed|moderation|rerank|token|/audio/|/fine_?tun", re.I)
_BATCH = re.compile(r"/v1(?:/messages)?/batches$|:batchGenerateContent$|/model-invocation-job$")
_GENERATING = re.compile(r"/model/.+/invoke|:(?:stream)?rawPredict$", re.I)
_PROMPT_FIELDS = {"messages", "prompt", "input", "contents", "message"}
_MODEL_IN_PATH = re.compile(r"/(?:models?|deployments)/([^/?]+?)(?::[a-zA-Z]+)?(?:[/?]|$)")
_LANE = re.compile(rb'"stream_id": ?"([^"]*)"')
_CONTINUES = re.compile(rb'"(?:previous_\w+_id|conversation)": ?["{]')

_COUNT = rb'"(?:%b)_?(?:tokens|token_?count|count)": ?(\d{1,15})'
_INPUT = re.compile(_COUNT % rb"prompt|(?:total_)?input|inputText|prompt_eval", re.I)
_OUTPUT = re.compile(_COUNT % rb"completion|(?:total_)?output|generation|eval", re.I)
_TEXT = re.compile(rb'"(?:text|content|completion|response|generation)": ?"((?:[^"\\]++|\\.)*+)"')


def looks_like_model_call(method: str, url: str, body: bytes) -> bool:
    """For a request that `find_api` does not know."""
    path = path_of(url)
    if method.upper() != "POST" or _NOT_GENERATING.search(path):
        return False
    if _BATCH.search(path) or _GENERATING.search(path):
        return True
    fields = _fields(body) if b'"model"' in body else {}
    return isinstance(fields.get("model"), str) and not _PROMPT_FIELDS.isdisjoint(fields)


def model_named(url: str, body: bytes) -> str:
    in_path = _MODEL_IN_PATH.search(url)
    return str(_fields(body).get("model") or (in_path[1] if in_path else ""))


def continues(body: bytes) -> bool:
    """The provider holds the history of this request, and bills for it again."""
    return bool(_CONTINUES.search(body))


def is_answered_later(url: str, body: bytes) -> bool:
    """A batch or a background call, whose usage is not in the reply to this request."""
    in_background = b'"background"' in body and _fields(body).get("background") is True
    return in_background or bool(_BATCH.search(path_of(url)))


def as_request(url: str, message: object) -> bytes | None:
    """The body of the model call that a WebSocket message stands for, if it is one."""
    if speaks_websocket(url) and isinstance(message, str | bytes):
        with suppress(WireError):
            return WebSocketTurn(url, {}, message).request.body
    return None


def as_event(message: str | bytes) -> bytes:
    """A WebSocket message, as a piece of a streamed reply."""
    text = message.encode() if isinstance(message, str) else message
    return b"data: %b\n\n" % text.replace(b"\n", b" ")


def lane_of(message: str | bytes) -> bytes:
    """Several calls may be under way on one WebSocket."""
    return found[1] if (found := _LANE.search(as_event(message))) else b""


def other_usage(reply: bytes) -> Usage:
    """Of a paid endpoint that makes no model call, such as embeddings."""
    return Usage(count(_fields(reply), "usage", "total_tokens"))


def _fields(body: bytes) -> dict[str, object]:
    with suppress(WireError):
        return parse_object(body)
    return {}


class Meter:
    """Reads one reply as it arrives. Any thread may ask what it holds so far."""

    def __init__(self, api: Api | None, input_estimate: int) -> None:
        self._reader = api.stream_reader() if api else None
        self._input_estimate = input_estimate
        self._unknown = bytearray()  # the body, until the reader makes something of it
        self._lock = threading.RLock()
        self.size = 0

    @property
    def ended(self) -> bool:
        return bool(self._reader and self._reader.ended)

    @property
    def failed(self) -> bool:
        return bool(self._reader and self._reader.failure)

    @property
    def pending(self) -> bool:
        """The reply is still being made, and must be fetched by its id."""
        return bool(self._reader and self._reader.label in ("queued", "in_progress"))

    def feed(self, piece: bytes) -> None:
        with self._lock:
            self.size += len(piece)
            if not (self._reader and self._reader.id):
                self._unknown += piece
            if self._reader:
                self._reader.feed(piece)

    def reply(self) -> Reply:
        with self._lock:
            return self._reader.reply() if self._reader else Reply()

    def usage(self) -> tuple[Usage, bool]:
        """What the provider reports, and whether a side that it left out had to be estimated."""
        reply = self.reply()
        said, chars, final = reply.usage or Usage(), reply.as_message().chars, self.ended
        if not (reply.usage or chars or final or self.failed or self.pending):
            with self._lock:
                body = bytes(self._unknown)
            said = Usage(*(max(map(int, p.findall(body)), default=0) for p in (_INPUT, _OUTPUT)))
            chars, final = sum(map(len, _TEXT.findall(body))) or len(body), True
        output = estimate_tokens(chars)
        # The usage that opens a stream says little of its output.
        output = (said.output_tokens or output) if final else max(said.output_tokens, output)
        taken_in = said.input_tokens or self._input_estimate
        usage = replace(said, input_tokens=taken_in, output_tokens=output)
        return usage, usage != said
