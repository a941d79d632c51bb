"""aiohttp, at its connector, where the path is known: so at any port, and at an allowed host."""

from __future__ import annotations

from typing import Any

from loopsim.runners.python.transports.backend import route
from loopsim.runners.python.transports.line import dial


def patch(connectors: Any) -> None:
    real_connect = connectors.BaseConnector.connect

    async def connect(self: Any, req: Any, traces: Any, timeout: Any) -> Any:
        if not route.backend.handles(req.method, str(req.url)):
            return await real_connect(self, req, traces, timeout)
        limit = min((t for t in (timeout.sock_read, timeout.total) if t), default=None)
        sock = dial(req.url.raw_host, req.url.port, is_secure=req.is_ssl(), timeout=limit)
        _, protocol = await self._loop.create_connection(self._factory, sock=sock)
        return connectors.Connection(self, req.connection_key, protocol, self._loop)

    connectors.BaseConnector.connect = connect
