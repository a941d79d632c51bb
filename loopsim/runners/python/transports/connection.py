"""The server's end of one connection, as bytes in and paced bytes out: HTTP/1.1 or a WebSocket."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import NoReturn

import h11

from loopsim.runners.python.transports.backend import route
from loopsim.wire import HttpRequest, WireError
from loopsim.wire.websocket import WebSocketTurn, refusal, speaks_websocket

# Each piece follows a pause in seconds. `None` closes the connection.
Pieces = Iterator[tuple[float, bytes | None]]
Answer = Callable[[float | None], Pieces]  # it is told the client's read timeout

_MAY_BE_HTTP = re.compile(rb"[A-Z]{3,7} |[A-Z]{0,7}$")
_LONGEST_HEAD = 2**20
# OpenAI closes a WebSocket after an hour. Twice that ends pings which would go on for ever, and
# comes too late to pass for the loop's own deadline.
_LONGEST_SILENCE = 7_200


class Connection:
    def __init__(self, host: str, port: int, refuse: Callable[[str], NoReturn]) -> None:
        """`refuse` is given the path of a request that is not ours to answer."""
        self.host, self.port = host, port
        self.is_secure = self.is_used = False
        self._refuse = refuse
        self._parser = h11.Connection(h11.SERVER, _LONGEST_HEAD)
        self._request: HttpRequest
        self._body = bytearray()
        self.websocket: _WebSocket | None = None

    def receive(self, data: bytes) -> Iterator[Answer]:
        if self.websocket:
            yield from self.websocket.receive(data)
            return
        if not self.is_used and not _MAY_BE_HTTP.match(data):
            self._refuse("")
        self.is_used = True
        self._parser.receive_data(data)
        try:
            while not isinstance(event := self._parser.next_event(), type):  # a type means "wait"
                if isinstance(event, h11.Request):
                    yield from self._begin(event)
                elif isinstance(event, h11.Data):
                    self._body += event.data
                elif not self.websocket:
                    yield self._answer
        except h11.RemoteProtocolError:
            self._refuse("")

    def _begin(self, head: h11.Request) -> Iterator[Answer]:
        headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        method, path = head.method.decode(), head.target.decode("latin-1")
        scheme, usual_port = ("https", 443) if self.is_secure else ("http", 80)
        port = "" if self.port == usual_port else f":{self.port}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        url = f"{scheme}://{host}{port}{path}" if path.startswith("/") else path
        self._request = HttpRequest(method, url, headers)
        if headers.get("upgrade", "").lower() == "websocket":
            if not speaks_websocket(url):
                self._refuse(path)
            self.websocket = _WebSocket(self._request)
            yield self.websocket.accept(head)
        elif not route.backend.handles(method, url):
            self._refuse(path)

    def _answer(self, timeout: float | None) -> Pieces:
        request = replace(self._request, body=bytes(self._body), timeout=timeout)
        response = route.backend.exchange(request)
        yield response.delay, None if response.dropped else b""
        body = iter(response.body)
        opening = list(islice(body, 2))
        lines = "".join(f"{name}: {value}\r\n" for name, value in response.headers.items())
        head = f"HTTP/1.1 {response.status} loopsim\r\n{lines}connection: close\r\n".encode(
            "latin-1"
        )
        if len(opening) == 1 and not opening[0][0]:
            yield 0.0, b"%bcontent-length: %d\r\n\r\n%b" % (head, len(opening[0][1]), opening[0][1])
        else:
            yield 0.0, head + b"transfer-encoding: chunked\r\n\r\n"
            for seconds, piece in chain(opening, body):
                # An empty piece is a sign of life: a leading zero of the next chunk's size.
                yield seconds, b"%x\r\n%b\r\n" % (len(piece), piece) if piece else b"0"
            yield 0.0, b"0\r\n\r\n"
        yield 0.0, None


def _at_once(*pieces: bytes | None) -> Answer:
    return lambda _: ((0.0, piece) for piece in pieces)


class _WebSocket:
    def __init__(self, handshake: HttpRequest) -> None:
        import wsproto  # few agents need it

        self._events = wsproto.events
        self._codec = wsproto.WSConnection(wsproto.ConnectionType.SERVER)
        self._handshake = handshake
        self._message: list[bytes] = []
        self._last_asked = time.monotonic()

    def accept(self, head: h11.Request) -> Answer:
        self._codec.initiate_upgrade_connection(list(head.headers), head.target)
        list(self._codec.events())
        return _at_once(self._codec.send(self._events.AcceptConnection()))

    def receive(self, data: bytes) -> Iterator[Answer]:
        self._codec.receive_data(data)
        for event in self._codec.events():
            if isinstance(event, self._events.Ping):
                is_stale = time.monotonic() - self._last_asked > _LONGEST_SILENCE
                yield _at_once(None if is_stale else self._codec.send(event.response()))
            elif isinstance(event, self._events.CloseConnection):
                yield _at_once(self._codec.send(event.response()), None)
            elif isinstance(event, self._events.Message):
                part = event.data
                self._message.append(part.encode() if isinstance(part, str) else bytes(part))
                if event.message_finished:
                    yield self._turn(b"".join(self._message))
                    self._message.clear()

    def _turn(self, message: bytes) -> Answer:
        self._last_asked = time.monotonic()
        try:
            turn = WebSocketTurn(self._handshake.url, self._handshake.headers, message)
        except WireError as error:
            return _at_once(self._frames([refusal(error)]))

        def answer(_: float | None) -> Pieces:
            response = route.backend.exchange(turn.request)
            yield response.delay, None if response.dropped else b""
            turn.begin(response.status, response.headers)
            for seconds, piece in response.body:
                yield seconds, self._frames(turn.messages(piece))
            if not turn.is_over:
                yield 0.0, None

        return answer

    def _frames(self, messages: list[str]) -> bytes:
        if self._codec.state.name != "OPEN":
            return b""
        return b"".join(self._codec.send(self._events.TextMessage(text)) for text in messages)
