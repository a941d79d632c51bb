"""Responses over WebSocket, as the HTTP exchanges that its messages stand for."""

from __future__ import annotations

from collections.abc import Mapping

from pydantic_core import from_json, to_json

from loopsim.wire.http import HttpRequest
from loopsim.wire.jsontext import Json, WireError, dump_text, parse_object
from loopsim.wire.registry import path_of
from loopsim.wire.responses import OVER_WEBSOCKET
from loopsim.wire.writer import events_in

_OF_THE_HANDSHAKE = ("connection", "upgrade", "sec-websocket-")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "error")


def speaks_websocket(url: str) -> bool:
    return path_of(url).endswith("/responses")


class WebSocketTurn:
    """One `response.create` message, and the messages that answer it."""

    def __init__(self, url: str, headers: Mapping[str, str], message: str | bytes) -> None:
        """Raises `WireError` for any other message; `refusal` is then the answer."""
        body = parse_object(message.encode() if isinstance(message, str) else message)
        if (kind := body.pop("type", None)) != "response.create":
            raise WireError(f"loopsim answers only response.create here, and not {kind}.")
        lane = body.pop("stream_id", None)
        self._lane = {"stream_id": lane} if lane else {}
        self._unread = b""
        self._error: Json | None = None
        self.is_over = False  # a reply that ends before it is over breaks the connection
        kept = {n: v for n, v in headers.items() if not n.lower().startswith(_OF_THE_HANDSHAKE)}
        kept |= {"content-type": "application/json", OVER_WEBSOCKET: "1"}
        url = "http" + url[2:] if url.startswith("ws") else url
        self.request = HttpRequest("POST", url, kept, to_json(body | {"stream": True}))

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        if status >= 300:
            self._error = {"status": status, "headers": dict(headers)}

    def messages(self, piece: bytes) -> list[str]:
        """Those that the next piece of the reply's body completes. An error comes in one piece."""
        if self._error is None:
            lines, _, self._unread = (self._unread + piece).rpartition(b"\n")
            events = [from_json(event) for event in events_in(lines)]
        else:
            events = [_error_event(piece, **self._error)] if piece else []
        self.is_over = self.is_over or any(event.get("type") in _LAST_EVENTS for event in events)
        return [dump_text(event | self._lane) for event in events]


def _error_event(body: bytes, status: int, headers: Json) -> Json:
    try:
        error = parse_object(body)["error"] | {"headers": headers}
    except (WireError, KeyError, TypeError):
        error = {"type": "server_error", "message": body[:500].decode(errors="replace")}
    return {"type": "error", "status": status, "error": error}


def refusal(error: WireError) -> str:
    details = {"type": "invalid_request_error", "message": str(error)}
    return dump_text({"type": "error", "status": 400, "error": details})
