"""http.client, and so urllib, urllib3 and requests."""

from __future__ import annotations

import io
import socket
from collections.abc import Iterator
from typing import Any

from loopsim.runners.python.transports.backend import pause, route
from loopsim.runners.python.transports.raw import absolute, parse_request, reply_pieces


class _FakeSocket:
    def __init__(self, origin: str, timeout: Any) -> None:
        self._origin = origin
        self._sent = bytearray()
        self.settimeout(timeout)

    def settimeout(self, timeout: Any) -> None:
        is_default = timeout is not None and not isinstance(timeout, int | float)
        self.timeout = socket.getdefaulttimeout() if is_default else timeout

    def sendall(self, data: bytes) -> None:
        self._sent += data

    def makefile(self, *_: Any, **__: Any) -> io.BufferedReader[Any]:
        request = parse_request(bytes(self._sent), self._origin, self.timeout)
        return io.BufferedReader(_Reader(reply_pieces(request) if request else iter(()), self))

    def close(self, *_: Any) -> None:
        pass

    shutdown = close


class _Reader(io.RawIOBase):
    def __init__(self, pieces: Iterator[tuple[float, bytes]], sock: _FakeSocket) -> None:
        self._pieces = pieces
        self._sock = sock
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._unread:
            seconds, piece = next(self._pieces, (0.0, None))
            if piece is None:
                return 0
            if not pause(seconds, self._sock.timeout):
                raise TimeoutError("The read operation timed out")
            self._unread = memoryview(piece)
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size


def _divert(connection: Any, method: str, path: str) -> bool:
    scheme = "https" if connection.default_port == 443 else "http"
    port = "" if connection.port == connection.default_port else f":{connection.port}"
    origin = f"{scheme}://{connection.host}{port}"
    if connection._tunnel_host:  # `host` is then a proxy
        origin = f"https://{connection._tunnel_host}:{connection._tunnel_port}"
    if not route.backend.handles(method, absolute(origin, path)):
        return False
    if connection.sock is not None:
        connection.sock.close()
    connection.sock = _FakeSocket(origin, connection.timeout)
    return True


def patch(client: Any) -> None:
    real_putrequest = client.HTTPConnection.putrequest

    def putrequest(self: Any, method: str, url: str, *args: Any, **options: Any) -> None:
        _divert(self, method, url)
        real_putrequest(self, method, url, *args, **options)

    client.HTTPConnection.putrequest = putrequest


def patch_urllib3(pools: Any) -> None:
    """urllib3 connects for HTTPS before it names the path."""
    real_make_request = pools.HTTPConnectionPool._make_request

    def make_request(
        self: Any, conn: Any, method: str, url: str, *args: Any, **options: Any
    ) -> Any:
        if _divert(conn, method, url):
            conn.is_verified = True
        return real_make_request(self, conn, method, url, *args, **options)

    pools.HTTPConnectionPool._make_request = make_request
