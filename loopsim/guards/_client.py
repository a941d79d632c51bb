"""A budget on an SDK's HTTP client, where every retry and sub-agent has to pass."""

from __future__ import annotations

import inspect
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from loopsim.guards._ask import already_counted
from loopsim.guards._budget import Budget, current_budget
from loopsim.guards._exchange import Exchange, Traffic
from loopsim.guards._stop import Stopped
from loopsim.wire import find_api

Client = TypeVar("Client")

_SDK_ERRORS = {"openai": "OpenAIError", "anthropic": "AnthropicError"}


def guard_client(client: Client, budget: Budget | None = None) -> Client:
    """Charge an httpx2 or httpx client's model calls to a budget, and return the client.

    With no `budget`, each call is charged to the `with Budget():` around it, so one client serves
    any number of runs.
    """
    send = getattr(client, "send", None)
    if send is None or not hasattr(client, "build_request"):
        raise TypeError(f"guard_client needs an httpx2 or httpx client, not {client!r}")
    if "send" in vars(client):
        raise ValueError("this client is already guarded")
    traffic: WeakKeyDictionary[Budget, Traffic] = WeakKeyDictionary()

    def begin(request: Any) -> Exchange | None:
        api = find_api(request.method, str(request.url))
        if api is None or already_counted.get():
            return None
        payer = budget or current_budget()
        if payer is None:
            raise _sdk_error(RuntimeError)(
                "this client is guarded, but no budget is active: call the agent inside "
                "`with Budget():`, or give guard_client a budget"
            )
        seen = traffic.setdefault(payer, Traffic())
        return Exchange(api, str(request.url), request.content, payer, seen)

    wrap = _guard_async if inspect.iscoroutinefunction(send) else _guard_sync
    vars(client)["send"] = wrap(send, begin)
    return client


def _guard_sync(send: Any, begin: Callable[[Any], Exchange | None]) -> Callable[..., Any]:
    def guarded_send(request: Any, **options: Any) -> Any:
        with _not_retried():
            exchange = begin(request)
            if exchange is None:
                return send(request, **options)
            response = exchange.budget.call(send, request, **options)
            read_all = exchange.opened(response)
        pieces = response.iter_bytes

        def iter_bytes(*args: Any, **kwargs: Any) -> Iterator[bytes]:
            del response.iter_bytes  # a second pass reads the stored body, and is not charged
            with _not_retried(exchange), exchange.reading():
                for piece in exchange.budget.stream(pieces(*args, **kwargs)):
                    exchange.feed(piece)
                    yield piece

        if not read_all:
            response.iter_bytes = iter_bytes
        return response

    return guarded_send


def _guard_async(send: Any, begin: Callable[[Any], Exchange | None]) -> Callable[..., Any]:
    async def guarded_send(request: Any, **options: Any) -> Any:
        with _not_retried():
            exchange = begin(request)
            if exchange is None:
                return await send(request, **options)
            response = await exchange.budget.acall(send, request, **options)
            read_all = exchange.opened(response)
        pieces = response.aiter_bytes

        async def aiter_bytes(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
            del response.aiter_bytes
            with _not_retried(exchange), exchange.reading():
                async for piece in exchange.budget.astream(pieces(*args, **kwargs)):
                    exchange.feed(piece)
                    yield piece

        if not read_all:
            response.aiter_bytes = aiter_bytes
        return response

    return guarded_send


def _sdk_error(base: type[Exception]) -> type[Exception]:
    """SDKs take a foreign exception for a broken connection and retry. Their own they let pass."""
    own = [getattr(sys.modules.get(sdk), name, None) for sdk, name in _SDK_ERRORS.items()]

    def reduce(error: Exception) -> tuple[Any, ...]:
        return base, error.args

    return type(base.__name__, (base, *filter(None, own)), {"__reduce__": reduce})


@contextmanager
def _not_retried(exchange: Exchange | None = None) -> Iterator[None]:
    try:
        yield
    except Stopped as stop:
        partial = exchange.budget.partial if exchange else stop.partial  # with a stream's prefix
        raise _sdk_error(Stopped)(stop.reason, stop.detail, stop.spent, partial) from None
