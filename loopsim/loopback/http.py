"""HTTP on a real socket and a real clock, through uvicorn."""

from __future__ import annotations

import asyncio
import math
import socket
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from loopsim.errors import UsageError
from loopsim.loopback.extras import needed_for
from loopsim.messages import ErrorKind, Failure
from loopsim.wire import APIS, HttpRequest, HttpResponse, find_api

with needed_for("The loopback server", "uvicorn"):
    import uvicorn

LOOPBACK = "127.0.0.1"
MAX_BODY_BYTES = 32 * 2**20
_OF_ONE_HOP = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"),
    *("proxy-authorization", "content-length", "content-encoding", "date"),
}


class Visit:
    """One request, and the means to answer it."""

    def __init__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.method: str = scope["method"]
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
        elif response.headers.get("content-type", "").startswith("text/event-stream"):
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
        await self.send({"type": "http.response.start", "status": status, "headers": raw})

    async def write(self, piece: bytes) -> None:
        await self.send({"type": "http.response.body", "body": piece, "more_body": True})

    async def end(self, piece: bytes = b"") -> None:
        await self.send({"type": "http.response.body", "body": piece})


Handler = Callable[[Visit], Awaitable[None]]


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
        if await visit.read_body(body_limit):
            await handle(visit)

    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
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
