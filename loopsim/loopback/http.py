"""HTTP on a real socket and a real clock, through uvicorn."""

from __future__ import annotations

import asyncio
import math
import socket
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from loopsim.errors import UsageError
from loopsim.loopback.extras import needed_for
from loopsim.messages import ErrorKind, Failure
from loopsim.wire import APIS, HttpRequest, HttpResponse, WireError, find_api
from loopsim.wire.websocket import WebSocketTurn, refusal, speaks_websocket

with needed_for("The loopback server", "uvicorn"):
    import uvicorn

LOOPBACK = "127.0.0.1"
MAX_BODY_BYTES = 32 * 2**20
STREAM_TYPES = ("text/event-stream", "application/x-ndjson", "application/vnd.amazon.eventstream")
_OF_ONE_HOP = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"),
    *("proxy-authorization", "content-length", "content-encoding", "date"),
}


class Visit:
    """One request, and the means to answer it."""

    def __init__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.method: str = scope.get("method", "GET")  # a WebSocket's scope has none
        self.path: str = scope["raw_path"].decode("latin-1")
        self.headers = {n.decode("latin-1"): v.decode("latin-1") for n, v in scope["headers"]}
        self.body = b""
        # ASGI has no way to break a connection, or to tell that an idle one has closed.
        self.connection: asyncio.Transport = send.__self__.transport

    @property
    def request(self) -> HttpRequest:
        path, query = self.path, self.scope["query_string"].decode("latin-1")
        if path == "/messages":  # some clients take ANTHROPIC_BASE_URL to include the version
            path = "/v1/messages"
        url = f"{path}?{query}" if query else path
        return HttpRequest(self.method, url, self.headers, self.body)

    async def read_body(self, limit: int) -> bool:
        """False if the client left, or has been refused for sending too much."""
        pieces, size, declared = [], 0, int(self.headers.get("content-length", 0))
        while max(size, declared) <= limit:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                return False
            pieces.append(message["body"])
            size += len(message["body"])
            if not message["more_body"] and size <= limit:
                self.body = b"".join(pieces)
                return True
        await self.refuse(413, f"a request may hold at most {limit:,} bytes.")
        return False

    async def wait(self, seconds: float) -> bool:
        """False if the client hung up first."""
        try:
            async with asyncio.timeout(None if math.isinf(seconds) else seconds):
                await self.receive()
        except TimeoutError:
            return True
        return False

    async def answer(self, response: HttpResponse) -> bool:
        """Deliver it at its own pace. False if the client hung up first."""
        if response.delay and not await self.wait(response.delay):
            return False
        if response.dropped:
            await self.drop()
        elif response.headers.get("content-type", "").startswith(STREAM_TYPES):
            await self.start(response.status, response.headers)
            for pause, piece in response.body:
                if pause and not await self.wait(pause):
                    return False
                await self.write(piece)
            await self.end()
        else:
            pieces = []
            for pause, piece in response.body:
                if pause and not await self.wait(pause):
                    return False
                pieces.append(piece)
            await self.whole(response.status, response.headers, b"".join(pieces))
        return True

    async def drop(self) -> None:
        self.connection.close()
        await self.receive()

    async def refuse(
        self, status: int, message: str, kind: ErrorKind = ErrorKind.INVALID_REQUEST
    ) -> None:
        """An error of loopsim's own, in the form that this client can read."""
        api = find_api(self.method, self.request.url) or APIS[0]
        response = api.write_failure(Failure(kind, f"loopsim: {message}"))
        await self.answer(replace(response, status=status))

    async def refuse_path(self) -> None:
        await self.refuse(404, f"there is no endpoint {self.method} {self.path[:200]}.")

    async def whole(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        await self.start(status, {**headers, "content-length": str(len(body))})
        await self.end(body)

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        raw = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self._send("start", status=status, headers=raw)

    async def write(self, piece: bytes) -> None:
        await self._send("body", body=piece, more_body=True)

    async def end(self, piece: bytes = b"") -> None:
        await self._send("body", body=piece)

    async def _send(self, part: str, **fields: Any) -> None:
        declining = "websocket." if self.scope["type"] == "websocket" else ""
        await self.send({"type": f"{declining}http.response.{part}", **fields})


Handler = Callable[[Visit], Coroutine[Any, Any, None]]


class _Message(Visit):
    """A message on a WebSocket, which a handler sees as the HTTP request that it stands for."""

    def __init__(self, handshake: Visit, data: str | bytes, closed: asyncio.Event) -> None:
        super().__init__(handshake.scope, closed.wait, handshake.send)
        self._turn = WebSocketTurn(self.path, self.headers, data)
        request = self._turn.request
        self.method, self.headers, self.body = request.method, dict(request.headers), request.body

    async def start(self, status: int, headers: Mapping[str, str]) -> None:
        self._turn.begin(status, headers)

    async def write(self, piece: bytes) -> None:
        for text in self._turn.messages(piece):
            with suppress(OSError):  # the client has left
                await self.send({"type": "websocket.send", "text": text})

    async def end(self, piece: bytes = b"") -> None:
        await self.write(piece)
        if not self._turn.is_over:
            await self.drop()


async def _converse(handshake: Visit, handle: Handler) -> None:
    await handshake.receive()
    if not speaks_websocket(handshake.path):
        return await handle(handshake)
    await handshake.send({"type": "websocket.accept"})
    closed = asyncio.Event()
    async with asyncio.TaskGroup() as turns:
        while (event := await handshake.receive())["type"] == "websocket.receive":
            try:
                message = _Message(handshake, event.get("text") or event.get("bytes") or "", closed)
                turns.create_task(handle(message))
            except WireError as error:
                await handshake.send({"type": "websocket.send", "text": refusal(error)})
        closed.set()


def _websocket_protocol(**options: Any) -> Any:
    from uvicorn.protocols.websockets.wsproto_impl import WSProtocol  # few clients need it

    return WSProtocol(**options)


def end_to_end(headers: Mapping[str, str], *without: str) -> dict[str, str]:
    """The headers that still hold when a decoded body is passed on."""
    return {n: v for n, v in headers.items() if n not in _OF_ONE_HOP and n not in without}


def listen(host: str = LOOPBACK, port: int = 0) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise UsageError(
            f"Cannot listen on {host} port {port}: {reason}. --port 0 picks a free port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def new_server(handle: Handler, body_limit: int = MAX_BODY_BYTES) -> uvicorn.Server:
    async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
        visit = Visit(scope, receive, send)
        if scope["type"] == "websocket":
            await _converse(visit, handle)
        elif await visit.read_body(body_limit):
            await handle(visit)

    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws=_websocket_protocol,  # type: ignore[arg-type]
        ws_max_size=body_limit,
        proxy_headers=False,
        server_header=False,
        access_log=False,  # a URL can hold a key
        log_config=None,
        log_level="error",
        timeout_keep_alive=3600,  # closing first would race with a client's next request
    )
    return _Server(config)


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """A hang never ends by itself, so its connection is not waited for."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        self.force_exit = True
        await super().shutdown(sockets)
