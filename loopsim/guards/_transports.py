"""Guards on the other ways that Python sends a request. Each wraps one method of a library."""

from __future__ import annotations

import inspect
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any

from pydantic_core import to_json

from loopsim.guards._exchange import Exchange, Layer
from loopsim.guards._stop import Halt, Stopped
from loopsim.wire import metering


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


def _read(exchange: Exchange, link: Any, inner: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return exchange.budget.call(inner, *args, **kwargs)
    except (Stopped, Halt):
        # A read that is left behind holds a lock, for which closing the response would wait.
        with suppress(OSError, AttributeError):
            link.shutdown(socket.SHUT_RDWR)
        raise


def _follow_urllib3(exchange: Exchange, response: Any) -> None:
    if "_decode" in vars(response):  # the answer to a retry, which has its own exchange
        return
    if isinstance(preloaded := response._body, bytes):
        with closing(exchange):
            return exchange.feed(preloaded)
    read = partial(_read, exchange, getattr(response.connection, "sock", None))
    pieces, response.read = response.stream, partial(read, response.read)
    response.stream = lambda *a, **k: iter(partial(read, next, pieces(*a, **k), None), None)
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


def botocore_prepare(layer: Layer, inner: Any, parts: dict[str, Any], *args: Any) -> Any:
    """Each attempt starts here, before it is signed."""
    body = _as_bytes(parts["body"])
    if (exchange := layer.begin(parts["method"], parts["url"], body, may_edit=True)) is None:
        return inner(parts, *args)
    with exchange.sent_by(layer):
        request = inner({**parts, "body": exchange.body} if body else parts, *args)
    request.loopsim = layer, exchange
    return request


def botocore_send(_: Layer, inner: Any, request: Any) -> Any:
    """Above urllib3, whose exceptions botocore would wrap and retry."""
    if "loopsim" not in vars(request):
        return inner(request)
    layer, exchange = vars(request).pop("loopsim")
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
        link = connection.sock
        response = _read(exchange, link, connection.getresponse)
        if exchange.answered(response.status):
            _follow_file(exchange, link, response)
        return response

    connection.getresponse = getresponse


def _follow_file(exchange: Exchange, link: Any, response: Any) -> None:
    reading = False

    def read(inner: Any, *args: Any) -> Any:
        nonlocal reading
        if reading:  # these methods call one another
            return inner(*args)
        reading = True
        try:
            result = _read(exchange, link, inner, *args)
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
    body = _as_bytes(
        options.get("data") if document is None else to_json(document, serialize_unknown=True)
    )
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


def websocket_send(layer: Layer, inner: Any, message: Any, *args: Any, **kwargs: Any) -> Any:
    """For sync and async connections alike."""
    connection = inner.__self__
    url = f"https://{connection.request.headers.get('host')}{connection.request.path}"
    body = metering.as_request(url, message)
    if body and (exchange := layer.begin("POST", url, body, may_edit=False)):
        lanes = vars(connection).setdefault("_loopsim", {})
        lanes.setdefault(metering.lane_of(message), []).append(exchange)
    return inner(message, *args, **kwargs)


def websocket_recv(_: Layer, inner: Any, *args: Any, **kwargs: Any) -> Any:
    receive, state = partial(inner, *args, **kwargs), vars(inner.__self__)
    lanes: list[list[Exchange]] = list(state.get("_loopsim", {}).values())
    budget = next((waiting[0].budget for waiting in lanes if waiting), None)

    def take(message: Any) -> Any:
        if "_loopsim" in state and (waiting := state["_loopsim"].get(metering.lane_of(message))):
            try:
                waiting[0].feed(metering.as_event(message))
            finally:
                if waiting[0].is_over:
                    waiting.pop(0).close()
        return message

    async def later() -> Any:
        return take(await (budget.acall(receive) if budget else receive()))

    if inspect.iscoroutinefunction(inner):
        return later()
    return take(budget.call(receive) if budget else receive())
