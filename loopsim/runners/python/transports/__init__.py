"""Interception by path, so that any host is caught: in the usual libraries, else at the socket."""

from __future__ import annotations

from loopsim.runners.python.import_hooks import after_import
from loopsim.runners.python.transports import aiohttp_client, http_client, httpx_client, sockets
from loopsim.runners.python.transports.backend import Gate, route
from loopsim.runners.python.transports.credentials import install_credentials


def install_transports(gate: Gate, *, live: bool) -> None:
    """Call it after the seal is installed, so that a connection comes here first."""
    route.gate = gate
    if not live:
        install_credentials()
    sockets.patch_sockets()
    after_import("ssl", sockets.patch_tls)
    after_import("grpc._channel", sockets.patch_grpc)
    after_import("grpc.aio._channel", sockets.patch_grpc)
    after_import("httpx", httpx_client.patch)
    after_import("httpx2", httpx_client.patch)
    after_import("http.client", http_client.patch)
    after_import("urllib3.connectionpool", http_client.patch_urllib3)
    after_import("aiohttp.connector", aiohttp_client.patch)
