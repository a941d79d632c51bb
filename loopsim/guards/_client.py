"""A budget on HTTP clients, where every retry and sub-agent has to pass."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial, wraps
from importlib import import_module
from threading import Thread
from typing import Any, TypeVar

from loopsim.guards import _httpx, _transports
from loopsim.guards._budget import Budget
from loopsim.guards._exchange import Layer
from loopsim.guards._scope import carried, current_budget

Client = TypeVar("Client")

_Sender = tuple[str, str, str, Callable[..., Any]]  # a module, a class, a method and its guard
_SDK_SENDERS: list[_Sender] = [
    ("httpx2", "Client", "send", _httpx.send),
    ("httpx2", "AsyncClient", "send", _httpx.asend),
    ("httpx", "Client", "send", _httpx.send),
    ("httpx", "AsyncClient", "send", _httpx.asend),
    ("botocore.endpoint", "Endpoint", "create_request", _transports.botocore_prepare),
    ("botocore.endpoint", "Endpoint", "_send", _transports.botocore_send),
]
_OTHER_SENDERS: list[_Sender] = [
    ("aiohttp", "ClientSession", "_request", _transports.aiohttp_request),
    ("urllib3", "HTTPConnectionPool", "urlopen", _transports.urlopen),
    ("http.client", "HTTPConnection", "request", _transports.http_request),
    ("websockets.sync.client", "ClientConnection", "send", _transports.websocket_send),
    ("websockets.sync.client", "ClientConnection", "recv", _transports.websocket_recv),
    ("websockets.asyncio.client", "ClientConnection", "send", _transports.websocket_send),
    ("websockets.asyncio.client", "ClientConnection", "recv", _transports.websocket_recv),
]
_everywhere = ExitStack()


def guard_client(client: Client, budget: Budget | None = None) -> Client:
    """Charge the model calls of an httpx2, httpx or boto3 client to a budget, and return it.

    With no `budget`, each call is charged to the `with Budget():` around it, so one client serves
    any number of runs.
    """
    sender: Any = getattr(client, "_endpoint", client)
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(sender).__mro__}
    guards = {
        m: g for library, name, m, g in _SDK_SENDERS if (library.split(".")[0], name) in kinds
    }
    if not guards:
        raise TypeError(f"guard_client needs an httpx2 or httpx client, or boto3's, not {client!r}")
    if guards.keys() & vars(sender):
        raise ValueError("this client is already guarded")
    layer = Layer(budget)
    for method, guard in guards.items():
        setattr(sender, method, partial(guard, layer, getattr(sender, method)))
    keep_to_deadlines(client)
    return client


def keep_to_deadlines(client: Any) -> None:
    """Let a deadline end the waits of a sync httpx client. Others are left as they are."""
    name = "_send_single_request"
    if hasattr(client, name) and not hasattr(client, "aclose") and name not in vars(client):
        setattr(client, name, partial(_httpx.send_in_time, getattr(client, name)))


def guard_all(outside: Budget | None = None) -> ExitStack:
    """Guard every HTTP client in the process, until what this returns is closed.

    Threads and pools' jobs inherit the budget that they are started in.
    A model call that no `with Budget():` covers is charged to `outside`, or else refused.
    """
    _everywhere.close()
    for module, name, method, guard in _SDK_SENDERS + _OTHER_SENDERS:
        with suppress(ImportError):
            kind = getattr(import_module(module), name)
            _wrap(kind, method, partial(guard, Layer(outside=outside, is_sdk=False)))
            if guard is _httpx.send:
                _wrap(kind, "_send_single_request", _httpx.send_in_time)
    _wrap(Thread, "start", _start_inside)
    _wrap(
        ThreadPoolExecutor, "submit", lambda submit, job, /, *a, **k: submit(carried(job), *a, **k)
    )
    return _everywhere


def _start_inside(start: Any) -> None:
    if current_budget():
        start.__self__.run = carried(start.__self__.run)
    start()


def _wrap(kind: type, name: str, guard: Callable[..., Any]) -> None:
    inner = getattr(kind, name)

    @wraps(inner)
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return guard(inner.__get__(self), *args, **kwargs)

    setattr(kind, name, method)
    _everywhere.callback(setattr, kind, name, inner)
