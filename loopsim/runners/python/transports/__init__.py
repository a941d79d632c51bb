"""Interception at each HTTP library's transport, by path, so that any host is caught."""

from __future__ import annotations

from loopsim.runners.python.import_hooks import after_import
from loopsim.runners.python.transports import aiohttp_client, http_client, httpx_client


def install_transports(gate: object = None, *, live: bool = False) -> None:
    after_import("httpx", httpx_client.patch)
    after_import("httpx2", httpx_client.patch)
    after_import("http.client", http_client.patch)
    after_import("urllib3.connectionpool", http_client.patch_urllib3)
    after_import("aiohttp.connector", aiohttp_client.patch)
