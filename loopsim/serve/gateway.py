"""The budget gateway: it passes requests on to a provider until a run's tokens are spent."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from loopsim.errors import UsageError
from loopsim.guards._store import Store, StoreDown, address, open_store, period_key
from loopsim.loopback.extras import needed_for
from loopsim.loopback.http import Visit, end_to_end
from loopsim.messages import ErrorKind, Usage, estimate_tokens
from loopsim.serve.run_ids import HEADER, take_run_id
from loopsim.wire import HttpRequest, WireError, edits, find_api, metering
from loopsim.wire.api import json_response

with needed_for("The budget gateway", "httpx2"):
    import httpx2

DEFAULT_RUN = "default"
_LONGEST_RUN_ID = 200
# An estimated call is one whose usage the provider did not report.
_COUNTS = ("tokens", "input_tokens", "output_tokens", "model_calls", "estimated_calls", "refused")
_TIMEOUT = httpx2.Timeout(3600, connect=30)


class _Account:
    """One request's hold on the counts of its run, in the period in which it arrived."""

    def __init__(self, store: Store, name: str, period: str | float | None) -> None:
        self._store = store
        self._key = period_key(f"gateway:{name}", period, time.time())
        self._charged = dict.fromkeys(_COUNTS, 0)

    async def add(self, **amounts: int) -> dict[str, int]:
        add = partial(self._store.add, *self._key, dict.fromkeys(_COUNTS, 0) | amounts)
        return await asyncio.to_thread(add) if self._store.may_wait else add()

    async def charge(self, usage: Usage, estimated: bool, calls: int = 1) -> None:
        """Each figure for this request replaces the one before."""
        figures = (usage.total, usage.input_tokens, usage.output_tokens, calls, estimated, 0)
        before, self._charged = self._charged, dict(zip(_COUNTS, figures, strict=True))
        if self._charged != before:
            with suppress(StoreDown):  # the amounts are kept for when it is back
                await self.add(**{name: self._charged[name] - before[name] for name in _COUNTS})


class Gateway:
    """With no `store`, counts last as long as the process. With no `period`, they never renew."""

    def __init__(
        self,
        upstream: str,
        budget: int,
        on_spent: Callable[[str], None],
        store: str | None = None,
        period: str | None = None,
    ) -> None:
        self._upstream = _checked(upstream)
        self._budget = budget
        self._on_spent = on_spent
        self._period = int(period) if period and period.isdecimal() else period
        try:
            period_key("", self._period, 0)
            self._store = open_store(store and address(store))
        except (ValueError, ImportError) as error:
            raise UsageError(f"The gateway cannot start: {error}.") from None
        self._not_to_ask: set[str] = set()  # models that refuse to be asked for usage
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
        self._client = httpx2.AsyncClient(timeout=_TIMEOUT, limits=limits)

    async def handle(self, visit: Visit) -> None:
        name = take_run_id(visit) or DEFAULT_RUN
        if len(name) > _LONGEST_RUN_ID:
            return await visit.refuse(
                400, f"a run id may have at most {_LONGEST_RUN_ID} characters."
            )
        account, route = _Account(self._store, name, self._period), visit.path.strip("/")
        try:
            if visit.method == "GET" and route in ("", "health"):
                statement = {"schema": 1, "run": name, "budget": self._budget} | await account.add()
                await visit.answer(json_response({"status": "ok"} if route else statement))
            elif visit.method == "POST" and (await account.add())["tokens"] >= self._budget:
                await self._turn_away(visit, name, await account.add(refused=1))
            else:
                await self._forward(visit, account)
        except StoreDown as down:
            await visit.refuse(503, f"{down}, so nothing can be counted.", ErrorKind.SERVER)

    async def _turn_away(self, visit: Visit, name: str, counts: dict[str, int]) -> None:
        message = f"the run {name!r} has used {counts['tokens']:,} of its {self._budget:,} tokens."
        if counts["refused"] == 1:
            self._on_spent(message)
        await visit.refuse(429, message, ErrorKind.BUDGET)

    async def _forward(self, visit: Visit, account: _Account) -> None:
        request = visit.request
        method, url, body = request.method, request.url, request.body
        api = find_api(method, url)
        is_call = bool(api) or metering.looks_like_model_call(method, url, body)
        try:
            if is_call and metering.is_answered_later(url, body):
                raise WireError("the usage of a background call or a batch never passes through.")
            asking = edits.asking_for_usage(api, body) if api else None
            response, asked = await self._send_asking(request, asking)
        except (WireError, httpx2.InvalidURL) as error:
            return await visit.refuse(
                400, str(error) if isinstance(error, WireError) else "bad URL."
            )
        except httpx2.HTTPError as error:  # its text may hold the URL, and a key with it
            message = f"the upstream did not answer ({type(error).__name__})."
            return await visit.refuse(502, message, ErrorKind.SERVER)
        meter = None
        if is_call and response.is_success:
            meter = metering.Meter(api, estimate_tokens(len(body)))
        try:
            await _relay(visit, response, account, meter, hides_usage=asked)
        except httpx2.HTTPError:
            if meter:
                await account.charge(*meter.usage())
            await visit.drop()
        finally:
            await response.aclose()

    async def _send_asking(
        self, request: HttpRequest, asking: bytes | None
    ) -> tuple[httpx2.Response, bool]:
        """Send the body that asks for usage, if there is one and the upstream takes it."""
        if not asking or (model := metering.model_named("", asking)) in self._not_to_ask:
            return await self._send(request), False
        response = await self._send(replace(request, body=asking))
        if response.status_code not in (400, 422):
            return response, True
        await response.aclose()
        if (response := await self._send(request)).is_success:
            self._not_to_ask.add(model)
        return response, False

    async def _send(self, request: HttpRequest) -> httpx2.Response:
        headers = end_to_end(request.headers, "host", "accept-encoding", "expect", HEADER)
        outgoing = httpx2.Request(
            request.method,
            self._url_for(request.url),
            headers=[(n.encode(), value.encode("latin-1")) for n, value in headers.items()],
            content=request.body,
            extensions={"timeout": _TIMEOUT.as_dict()},
        )
        return await self._client.send(outgoing, stream=True)

    def _url_for(self, path: str) -> str:
        """An upstream that ends in /v1 and a client that sends /v1 mean the same /v1."""
        base, _, last = self._upstream.rpartition("/")
        if not path.startswith("/"):  # anything else could change the host
            raise httpx2.InvalidURL(path)
        repeats = urlsplit(self._upstream).path and path.startswith(f"/{last}/")
        return (base if repeats else self._upstream) + path


async def _relay(
    visit: Visit,
    response: httpx2.Response,
    account: _Account,
    meter: metering.Meter | None,
    *,
    hides_usage: bool,
) -> None:
    """A reply is read to its end even if the client leaves, since the usage comes last.

    It is charged before the client can see that it is over.
    """
    headers = end_to_end(response.headers)
    # A JSON array that is streamed comes with no length.
    is_whole = "/json" in headers.get("content-type", "") and "content-length" in response.headers
    if not meter or is_whole:
        body = await response.aread()
        if meter:
            meter.feed(body)
            await account.charge(*meter.usage())
        elif visit.method == "POST" and response.is_success:
            await account.charge(metering.other_usage(body), estimated=False, calls=0)
        body = edits.without_usage_chunks(body) if hides_usage else body
        return await visit.whole(response.status_code, headers, body)
    await visit.start(response.status_code, headers)
    held = b""
    async for piece in response.aiter_bytes():
        meter.feed(piece)
        if meter.ended:
            await account.charge(*meter.usage())
        if hides_usage:
            lines, newline, held = (held + piece).rpartition(b"\n")
            piece = edits.without_usage_chunks(lines + newline)
        await visit.write(piece)
    await account.charge(*meter.usage())
    await visit.end(held)


def _checked(upstream: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(upstream)
        plain = not (parts.query or parts.fragment or "@" in parts.netloc)
        if parts.scheme in ("http", "https") and parts.hostname and plain and parts.port != 0:
            return upstream.rstrip("/")
    raise UsageError(
        "--upstream takes a provider's base URL, such as https://api.openai.com, with no key, "
        "query or password in it. Clients send their own keys."
    )
