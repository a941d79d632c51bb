"""httpx and httpx2, which have the same shape."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from loopsim.runners.python.transports.backend import (
    apause,
    in_pieces,
    pause,
    route,
    unhandled_path,
)
from loopsim.wire import HttpRequest, HttpResponse

_DROPPED = "Server disconnected without sending a response."


@contextmanager
def _declined(request: Any) -> Iterator[None]:
    token = unhandled_path.set(request.url.path)
    try:
        yield
    finally:
        unhandled_path.reset(token)


def patch(httpx: Any) -> None:
    real_send = httpx.HTTPTransport.handle_request
    real_asend = httpx.AsyncHTTPTransport.handle_async_request

    class Body(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, response: HttpResponse, timeout: float | None) -> None:
            self._pieces = response.body
            self._timeout = timeout

        def __iter__(self) -> Iterator[bytes]:
            for seconds, piece in self._pieces:
                check(pause(seconds, self._timeout))
                yield from in_pieces(piece)

        async def __aiter__(self) -> AsyncIterator[bytes]:
            for seconds, piece in self._pieces:
                check(await apause(seconds, self._timeout))
                for part in in_pieces(piece):
                    yield part

    def check(in_time: bool) -> None:
        if not in_time:
            raise httpx.ReadTimeout("The read operation timed out")

    def ask(request: Any, url: str, body: bytes) -> tuple[HttpResponse, float | None]:
        timeout = request.extensions.get("timeout", {}).get("read")
        http = HttpRequest(request.method, url, request.headers, body, timeout)
        return route.backend.exchange(http), timeout

    def reply(response: HttpResponse, timeout: float | None) -> Any:
        if response.dropped:
            raise httpx.RemoteProtocolError(_DROPPED)
        return httpx.Response(
            response.status, headers=response.headers, stream=Body(response, timeout)
        )

    def handle_request(self: Any, request: Any) -> Any:
        url = str(request.url)
        if not route.backend.handles(request.method, url):
            with _declined(request):
                return real_send(self, request)
        response, timeout = ask(request, url, request.read())
        check(pause(response.delay, timeout))
        return reply(response, timeout)

    async def handle_async_request(self: Any, request: Any) -> Any:
        url = str(request.url)
        if not route.backend.handles(request.method, url):
            with _declined(request):
                return await real_asend(self, request)
        response, timeout = ask(request, url, await request.aread())
        check(await apause(response.delay, timeout))
        return reply(response, timeout)

    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request
