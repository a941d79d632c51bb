"""http.client, and so urllib, urllib3, requests and boto3, at the point where the path is known."""

from __future__ import annotations

from typing import Any

from loopsim.runners.python.transports.backend import route
from loopsim.runners.python.transports.line import dial, lines


def _divert(connection: Any, method: str, path: str) -> bool:
    host, port, is_secure = connection.host, connection.port, connection.default_port == 443
    if connection._tunnel_host:  # `host` is then a proxy
        host, port, is_secure = connection._tunnel_host, connection._tunnel_port, True
    scheme, usual_port = ("https", 443) if is_secure else ("http", 80)
    origin = f"{scheme}://{host}" + ("" if port == usual_port else f":{port}")
    if not route.backend.handles(method, origin + path if path.startswith("/") else path):
        return False
    sock = connection.sock
    if sock is None or sock not in lines or lines[sock].connection.is_used:
        if sock is not None:
            sock.close()
        connection.sock = dial(host, port, is_secure=is_secure)
        if isinstance(connection.timeout, int | float | None):  # else it is "the default"
            connection.sock.settimeout(connection.timeout)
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
