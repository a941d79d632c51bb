"""Guards on the other ways that Python sends a request. Each wraps one method of a library."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from loopsim.guards._exchange import Exchange, Layer


def _as_bytes(body: object) -> bytes:
    if isinstance(body, str):
        return body.encode(errors="replace")
    return bytes(body) if isinstance(body, bytes | bytearray) else b""


def _after(target: Any, name: str, then: Callable[[Any], object]) -> None:
    inner = getattr(target, name)

    def method(*args: Any, **kwargs: Any) -> Any:
        then(result := inner(*args, **kwargs))
        return result

    setattr(target, name, method)


def _follow_urllib3(exchange: Exchange, response: Any) -> None:
    if "_decode" in vars(response):  # the answer to a retry, which has its own exchange
        return
    if isinstance(preloaded := response._body, bytes):
        with closing(exchange):
            return exchange.feed(preloaded)
    budget, read, stream = exchange.budget, response.read, response.stream
    response.read = partial(budget.call, read)
    response.stream = lambda *args, **kwargs: budget.stream(stream(*args, **kwargs))
    _after(response, "_decode", exchange.feed)  # every way of reading passes through it
    _after(response, "release_conn", lambda _: exchange.tally())


def urlopen(
    layer: Layer, inner: Any, method: str, url: str, body: Any = None, *args: Any, **kwargs: Any
) -> Any:
    """urllib3, and so requests."""
    pool, send = inner.__self__, partial(inner, method, url, body, *args, **kwargs)
    whole = f"{pool.scheme}://{pool.host}{url}" if url.startswith("/") else url
    if (exchange := layer.begin(method, whole, _as_bytes(body), may_edit=False)) is None:
        return send()
    with exchange.sent_by(layer):
        response = exchange.budget.call(send)
    if exchange.answered(response.status):
        _follow_urllib3(exchange, response)
    return response


def botocore_send(layer: Layer, inner: Any, request: Any) -> Any:
    """Above urllib3, whose exceptions botocore would wrap and retry."""
    exchange = layer.begin(request.method, request.url, _as_bytes(request.body), may_edit=False)
    if exchange is None:
        return inner(request)
    with exchange.sent_by(layer):
        response = exchange.budget.call(inner, request)
    if exchange.answered(response.status_code):
        if request.stream_output:
            _follow_urllib3(exchange, response.raw)
        else:
            with closing(exchange):
                exchange.feed(response.content)
    return response


def http_request(
    layer: Layer, inner: Any, method: str, url: str, body: Any = None, *args: Any, **kwargs: Any
) -> None:
    """http.client, and so urllib.request."""
    connection = inner.__self__
    whole = f"https://{connection.host}{url}" if url.startswith("/") else url
    exchange = layer.begin(method, whole, _as_bytes(body), may_edit=False)
    inner(method, url, body, *args, **kwargs)
    if exchange is None:
        return

    def getresponse() -> Any:
        del connection.getresponse
        response = exchange.budget.call(connection.getresponse)
        if exchange.answered(response.status):
            _follow_file(exchange, response)
        return response

    connection.getresponse = getresponse


def _follow_file(exchange: Exchange, response: Any) -> None:
    reading = False

    def read(inner: Any, *args: Any) -> Any:
        nonlocal reading
        if reading:  # these methods call one another
            return inner(*args)
        reading = True
        try:
            result = exchange.budget.call(inner, *args)
        finally:
            reading = False
        exchange.feed(bytes(args[0][:result]) if isinstance(result, int) else result)
        if response.isclosed():
            exchange.close()
        return result

    for name in ("read", "read1", "readline", "readinto"):
        setattr(response, name, partial(read, getattr(response, name)))


async def aiohttp_request(layer: Layer, inner: Any, method: str, url: Any, **options: Any) -> Any:
    async def sent() -> Any:
        return await inner(method, url, **options)

    document = options.get("json")
    body = _as_bytes(options.get("data") if document is None else json.dumps(document, default=str))
    if (exchange := layer.begin(method, str(url), body, may_edit=True)) is None:
        return await sent()
    if exchange.body and exchange.body is not body:
        given = dict(options.get("headers") or {})
        headers = {n: v for n, v in given.items() if not n.lower().startswith("content-")}
        headers["content-type"] = "application/json"
        options |= {"data": exchange.body, "json": None, "headers": headers}
    with exchange.sent_by(layer):
        response = await exchange.budget.acall(sent)
    if exchange.answered(response.status):
        response.content = _Content(response.content, exchange)
    return response


class _Content:
    """Stands for an aiohttp stream, which takes no new attributes."""

    def __init__(self, inner: Any, exchange: Exchange) -> None:
        self._inner, self._exchange = inner, exchange

    def __aiter__(self) -> Any:
        return type(self._inner).__aiter__(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("iter_"):  # these must call our readers
            return partial(getattr(type(self._inner), name), self)
        found = getattr(self._inner, name)
        return partial(self._read, found) if name.startswith("read") and "_" not in name else found

    async def _read(self, inner: Any, *args: Any, **kwargs: Any) -> Any:
        result = await self._exchange.budget.acall(inner, *args, **kwargs)
        self._exchange.feed(result[0] if isinstance(result, tuple) else result)
        if self._inner.at_eof():
            self._exchange.close()
        return result
