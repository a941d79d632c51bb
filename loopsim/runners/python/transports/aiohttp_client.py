"""aiohttp, at its connector, so that its own parser and timeouts do their usual work."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from typing import Any

from loopsim.runners.python.transports.backend import apause, route
from loopsim.runners.python.transports.raw import parse_request, reply_pieces
from loopsim.wire import HttpRequest


class _FakeTransport(asyncio.Transport):
    def __init__(self, protocol: Any, origin: str, timeout: float | None) -> None:
        super().__init__()
        self._protocol = protocol
        self._origin = origin
        self._timeout = timeout
        self._sent = bytearray()
        self._replying: asyncio.Task[None] | None = None
        self._closed = False

    def write(self, data: Any) -> None:
        self._sent += data
        request = parse_request(bytes(self._sent), self._origin, self._timeout)
        if request and self._replying is None:
            self._replying = asyncio.create_task(self._reply(request))

    async def _reply(self, request: HttpRequest) -> None:
        pieces: Iterable[tuple[float, bytes]] = reply_pieces(request)
        if route.blocks:
            pieces = await asyncio.to_thread(list, pieces)
        for seconds, piece in pieces:
            await apause(seconds, None)
            if piece:
                self._protocol.data_received(piece)
        self.close()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            if self._replying:
                self._replying.cancel()
            if not self._protocol._loop.is_closed():
                self._protocol._loop.call_soon(self._protocol.connection_lost, None)

    def is_closing(self) -> bool:
        return self._closed

    def pause_reading(self) -> None:
        pass

    resume_reading = pause_reading
    abort = close


def patch(connectors: Any) -> None:
    real_connect = connectors.BaseConnector.connect

    async def connect(self: Any, req: Any, traces: Any, timeout: Any) -> Any:
        if not route.backend.handles(req.method, str(req.url)):
            return await real_connect(self, req, traces, timeout)
        protocol = self._factory()
        limit = min((t for t in (timeout.sock_read, timeout.total) if t), default=None)
        protocol.connection_made(_FakeTransport(protocol, str(req.url.origin()), limit))
        return connectors.Connection(self, req.connection_key, protocol, self._loop)

    connectors.BaseConnector.connect = connect
