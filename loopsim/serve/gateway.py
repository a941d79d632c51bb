"""The budget gateway: it passes requests on to a provider until a run's tokens are spent."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from urllib.parse import urlsplit

from pydantic_core import from_json

from loopsim.errors import UsageError
from loopsim.loopback.extras import needed_for
from loopsim.loopback.http import Visit, end_to_end
from loopsim.messages import ErrorKind, Usage, estimate_tokens
from loopsim.serve.run_ids import HEADER, take_run_id
from loopsim.wire import Api, HttpRequest, StreamReader, WireError, find_api
from loopsim.wire.api import json_response
from loopsim.wire.jsontext import count, parse_object

with needed_for("The budget gateway", "httpx2"):
    import httpx2

DEFAULT_RUN = "default"
_LONGEST_RUN_ID = 200
_TIMEOUT = httpx2.Timeout(3600, connect=30)


@dataclass
class Account:
    tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    model_calls: int = 0
    estimated_calls: int = 0  # those whose usage the provider did not report
    refused: int = 0


class _Meter:
    """Charges one call as its usage becomes known, before the client can see that it is over."""

    def __init__(self, account: Account, api: Api, request: HttpRequest) -> None:
        self._account = account
        self._input_guess = estimate_tokens(len(request.body))
        self.reader: StreamReader = api.stream_reader()
        self._charged = Usage()
        self._estimated = False
        account.model_calls += 1

    def feed(self, piece: bytes) -> None:
        self.reader.feed(piece)
        if self.reader.ended and b"[DONE]" in piece:
            self.settle()
        elif self.reader.usage:
            self._charge(self.reader.usage, estimated=False)

    def settle(self) -> None:
        reply = self.reader.reply()
        output = estimate_tokens(reply.as_message().chars)
        if reply.usage and (self.reader.ended or reply.usage.output_tokens >= output):
            self._charge(reply.usage, estimated=False)
        else:
            taken_in = reply.usage.input_tokens if reply.usage else self._input_guess
            self._charge(Usage(taken_in, output), estimated=True)

    def _charge(self, usage: Usage, *, estimated: bool) -> None:
        """Usage in a stream is cumulative, so each figure replaces the one before."""
        _add(self._account, usage, self._charged)
        self._account.estimated_calls += estimated - self._estimated
        self._charged, self._estimated = usage, estimated


class Gateway:
    def __init__(self, upstream: str, budget: int, on_spent: Callable[[str], None]) -> None:
        self._upstream = _checked(upstream)
        self._budget = budget
        self._on_spent = on_spent
        self._accounts: dict[str, Account] = {}  # never forgotten, which would renew a budget
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
        self._client = httpx2.AsyncClient(timeout=_TIMEOUT, limits=limits)

    async def handle(self, visit: Visit) -> None:
        name = take_run_id(visit) or DEFAULT_RUN
        if visit.method == "GET" and not visit.path.strip("/"):
            await visit.answer(json_response(self._statement(name)))
        elif len(name) > _LONGEST_RUN_ID:
            await visit.refuse(400, f"a run id may have at most {_LONGEST_RUN_ID} characters.")
        elif visit.method == "POST" and self._account(name).tokens >= self._budget:
            await self._turn_away(visit, name)
        else:
            await self._forward(visit, self._account(name))

    def _account(self, name: str) -> Account:
        return self._accounts.setdefault(name, Account())

    def _statement(self, name: str) -> dict[str, object]:
        account = self._accounts.get(name, Account())
        return {"schema": 1, "run": name, "budget": self._budget, **asdict(account)}

    async def _turn_away(self, visit: Visit, name: str) -> None:
        account = self._accounts[name]
        account.refused += 1
        message = f"the run {name!r} has used {account.tokens:,} of its {self._budget:,} tokens."
        if account.refused == 1:
            self._on_spent(message)
        await visit.refuse(429, message, ErrorKind.BUDGET)

    async def _forward(self, visit: Visit, account: Account) -> None:
        request = visit.request
        api, hides_usage = find_api(request.method, request.url), False
        try:
            if api:
                request, hides_usage = _asking_for_usage(api, request)
            headers = end_to_end(request.headers, "host", "accept-encoding", "expect", HEADER)
            outgoing = httpx2.Request(
                request.method,
                self._url_for(request.url),
                headers=[(n.encode(), value.encode("latin-1")) for n, value in headers.items()],
                content=request.body,
                extensions={"timeout": _TIMEOUT.as_dict()},
            )
        except (WireError, httpx2.InvalidURL) as error:
            await visit.refuse(400, str(error) if isinstance(error, WireError) else "bad URL.")
            return
        try:
            response = await self._client.send(outgoing, stream=True)
        except httpx2.HTTPError as error:  # its text may hold the URL, and a key with it
            message = f"the upstream did not answer ({type(error).__name__})."
            await visit.refuse(502, message, ErrorKind.SERVER)
            return
        meter = _Meter(account, api, request) if api and response.is_success else None
        try:
            await _relay(visit, response, account, meter, hides_usage=hides_usage)
        except httpx2.HTTPError:
            if meter:
                meter.settle()
            await visit.drop()
        finally:
            await response.aclose()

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
    account: Account,
    meter: _Meter | None,
    *,
    hides_usage: bool,
) -> None:
    """A reply is read to its end even if the client leaves, since the usage comes last."""
    headers = end_to_end(response.headers)
    if not (meter and "event-stream" in headers.get("content-type", "")):
        body = await response.aread()
        if meter:
            meter.feed(body)
            meter.settle()
        elif visit.method == "POST" and response.is_success:
            _add(account, _usage_in(body), Usage())
        await visit.whole(response.status_code, headers, body)
        return
    await visit.start(response.status_code, headers)
    held = b""
    async for piece in response.aiter_bytes():
        meter.feed(piece)
        if hides_usage:
            lines, newline, held = (held + piece).rpartition(b"\n")
            kept = (lines + newline).splitlines(keepends=True)
            piece = b"".join(line for line in kept if not _is_usage_alone(line))
        await visit.write(piece)
    meter.settle()
    await visit.end(held)


def _add(account: Account, usage: Usage, less: Usage) -> None:
    account.input_tokens += usage.input_tokens - less.input_tokens
    account.output_tokens += usage.output_tokens - less.output_tokens
    account.tokens += usage.total - less.total


def _asking_for_usage(api: Api, request: HttpRequest) -> tuple[HttpRequest, bool]:
    """Chat streams report usage only on request. True if the client did not make that request."""
    body = parse_object(request.body)
    if body.get("background") is True:
        raise WireError("a background response cannot be counted, so the gateway refuses it.")
    options = body.get("stream_options") or {}
    if api.name != "chat" or not body.get("stream") or not isinstance(options, dict):
        return request, False
    if options.get("include_usage"):
        return request, False
    body["stream_options"] = options | {"include_usage": True}
    return replace(request, body=json.dumps(body).encode()), True


def _is_usage_alone(line: bytes) -> bool:
    """A client that did not ask for this chunk would trip over its empty `choices`."""
    if line.startswith(b"data:") and b'"usage"' in line:
        with suppress(WireError):
            chunk = parse_object(line[5:])
            return bool(chunk.get("usage")) and not chunk.get("choices")
    return False


def _usage_in(body: bytes) -> Usage:
    """Of another paid endpoint, such as embeddings."""
    try:
        return Usage(count(from_json(body), "usage", "total_tokens"))
    except ValueError:
        return Usage()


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
