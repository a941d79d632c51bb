"""Guards on httpx2 and httpx, which have the same shape. Each wraps one method of a client."""

from __future__ import annotations

import math
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, contextmanager
from typing import Any, NoReturn, cast

from loopsim.guards._ask import asking
from loopsim.guards._exchange import Exchange, Layer, sending
from loopsim.guards._stop import NoBudget, Stopped

_SDK_ERRORS = {"openai": "OpenAIError", "anthropic": "AnthropicError"}
_PHASES = ("connect", "read", "write", "pool")


def send(layer: Layer, inner: Any, request: Any, **options: Any) -> Any:
    try:
        exchange, request = _begin(layer, request)
        if exchange is None:
            return inner(request, **options)
        with exchange.sent_by(layer):
            response = inner(request, **options)
        if not _is_still_to_read(exchange, response):
            return response
    except (Stopped, NoBudget) as error:
        return _refusal(request, error)
    pieces = response.iter_bytes

    def iter_bytes(*args: Any, **kwargs: Any) -> Iterator[bytes]:
        response.iter_bytes = pieces  # a second pass reads the stored body, and is not charged
        with _reading(exchange):
            for piece in pieces(*args, **kwargs):
                exchange.feed(piece)
                yield piece

    response.iter_bytes = iter_bytes
    return response


async def asend(layer: Layer, inner: Any, request: Any, **options: Any) -> Any:
    async def sent() -> Any:
        return await inner(request, **options)

    try:
        exchange, request = _begin(layer, request)
        if exchange is None:
            return await sent()
        with exchange.sent_by(layer):
            response = await exchange.budget.acall(sent)
        if not _is_still_to_read(exchange, response):
            return response
    except (Stopped, NoBudget) as error:
        return _refusal(request, error)
    pieces = response.aiter_bytes

    async def aiter_bytes(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
        response.aiter_bytes = pieces
        with _reading(exchange):
            async for piece in exchange.budget.astream(pieces(*args, **kwargs)):
                exchange.feed(piece)
                yield piece

    response.aiter_bytes = aiter_bytes
    return response


def send_in_time(inner: Any, request: Any) -> Any:
    """Wraps the step below a client's hooks and auth, which stay in the caller's thread."""
    under_way = sending.get()
    budget = asking.get() or (under_way[2] if under_way else None)
    if budget is None or (left := budget.seconds_left) == math.inf:
        return inner(request)
    # A thread that is left behind, or a transport that we do not move, gives up soon after.
    given = request.extensions.get("timeout", {})
    timeouts = {phase: min(given.get(phase) or math.inf, max(left, 0) + 1) for phase in _PHASES}
    request.extensions = {**request.extensions, "timeout": timeouts}
    if not type(inner.__self__._transport_for_url(request.url)).__module__.startswith("httpx"):
        return inner(request)
    response = budget.call(inner, request)
    pieces = response.iter_raw
    response.iter_raw = lambda *args, **kwargs: budget.stream(pieces(*args, **kwargs))
    return response


def _begin(layer: Layer, request: Any) -> tuple[Exchange | None, Any]:
    body = getattr(request, "_content", b"")  # an upload that is streamed has none
    signed = request.headers.get("authorization", "").startswith("AWS4")
    exchange = layer.begin(request.method, str(request.url), body, may_edit=not signed)
    if exchange and exchange.body and exchange.body is not body:
        headers = [(n, v) for n, v in request.headers.raw if n.lower() != b"content-length"]
        rest = {"headers": headers, "content": exchange.body, "extensions": request.extensions}
        request = type(request)(request.method, request.url, **rest)
    return exchange, request


def _is_still_to_read(exchange: Exchange, response: Any) -> bool:
    if not exchange.answered(response.status_code):
        return False
    if response.is_stream_consumed:
        with closing(exchange):
            exchange.feed(response.content)
    return not response.is_stream_consumed


@contextmanager
def _reading(exchange: Exchange) -> Iterator[None]:
    try:
        with closing(exchange):
            yield
    except Stopped as stop:
        raise _as_sdk_error(stop) from None


def _as_sdk_error(error: Exception) -> Exception:
    """SDKs take a foreign exception for a broken connection and retry. Their own they let pass."""
    own = [getattr(sys.modules.get(sdk), name, None) for sdk, name in _SDK_ERRORS.items()]
    base, arguments = type(error), error.args
    if any(kind and isinstance(error, kind) for kind in own):
        return error
    members = {"__reduce__": lambda _: (base, arguments), "__module__": base.__module__}
    return cast(Exception, type(base.__name__, (base, *filter(None, own)), members)(*arguments))


def _refusal(request: Any, error: Exception) -> Any:
    """Older SDKs retry whatever `send` raises, so it is raised as they look at the response."""
    if "x-stainless-lang" not in request.headers:
        raise error

    def refuse(_: object) -> NoReturn:
        raise _as_sdk_error(error) from None

    kind = sys.modules[type(request).__module__.partition(".")[0]].Response
    members = {"reason_phrase": property(refuse), "raise_for_status": refuse}
    return type("Refusal", (kind,), members)(400, request=request, text=str(error))
