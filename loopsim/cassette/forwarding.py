"""Passing a request on to the real server. The whole reply is read before the loop sees any."""

from __future__ import annotations

import http.client
import urllib.request
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from loopsim.runners.python.import_hooks import after_import
from loopsim.wire import HttpRequest, HttpResponse
from loopsim.world.seal import SealError

Answered = Callable[[int, Mapping[str, str], bytes], None]  # the status, headers and raw body
_OF_ONE_CONNECTION = ("connection", "content-length", "keep-alive", "transfer-encoding")


class Tap(Protocol):
    def wants(self, method: str, url: str) -> bool: ...

    def passing(self, http: HttpRequest) -> AbstractContextManager[Answered]: ...


def tap_httpx(tap: Tap) -> None:
    """httpx sends for itself, so the client's proxy, certificates and timeouts all apply."""
    for name in ("httpx", "httpx2"):
        after_import(name, lambda httpx: _patch(httpx, tap))


def _patch(httpx: Any, tap: Tap) -> None:
    send = httpx.HTTPTransport.handle_request
    asend = httpx.AsyncHTTPTransport.handle_async_request

    def wanted(request: Any) -> bool:
        try:
            return tap.wants(request.method, str(request.url))
        except SealError as refusal:  # as httpx reports it in a replay
            raise httpx.ConnectError(str(refusal)) from refusal

    def described(request: Any, body: bytes) -> HttpRequest:
        timeout = request.extensions.get("timeout", {}).get("read")
        return HttpRequest(request.method, str(request.url), request.headers, body, timeout)

    def handed_over(response: Any, body: bytes, answered: Answered) -> Any:
        answered(response.status_code, response.headers, body)
        stream = httpx.ByteStream(body)
        return httpx.Response(response.status_code, headers=response.headers, stream=stream)

    def handle_request(self: Any, request: Any) -> Any:
        if not wanted(request):
            return send(self, request)
        with tap.passing(described(request, request.read())) as answered:
            response = send(self, request)
            try:
                body = b"".join(response.stream)
            finally:
                response.close()
            return handed_over(response, body, answered)

    async def handle_async_request(self: Any, request: Any) -> Any:
        if not wanted(request):
            return await asend(self, request)
        with tap.passing(described(request, await request.aread())) as answered:
            response = await asend(self, request)
            try:
                body = b"".join([piece async for piece in response.stream])
            finally:
                await response.aclose()
            return handed_over(response, body, answered)

    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request


def forward(request: HttpRequest, tap: Tap) -> HttpResponse:
    """For the clients that are intercepted at their connection: aiohttp, requests and urllib."""
    opener = urllib.request.OpenerDirector()  # with no handlers for redirects and errors
    for handler in ("ProxyHandler", "HTTPHandler", "HTTPSHandler"):
        opener.add_handler(getattr(urllib.request, handler)())
    sent = urllib.request.Request(
        request.url, request.body or None, _end_to_end(request.headers), method=request.method
    )
    try:
        with tap.passing(request) as answered, opener.open(sent, timeout=request.timeout) as reply:
            body = reply.read()
            headers = {
                name.lower(): ", ".join(reply.headers.get_all(name)) for name in reply.headers
            }
            answered(reply.status, headers, body)
    except TimeoutError:  # the client's own timeout has all but passed
        return HttpResponse(0, delay=2 * (request.timeout or 0), dropped=True)
    except (OSError, http.client.HTTPException):
        return HttpResponse(0, dropped=True)
    return HttpResponse(reply.status, _end_to_end(headers), [(0.0, body)])


def _end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in _OF_ONE_CONNECTION}
