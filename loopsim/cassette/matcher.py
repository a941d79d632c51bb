"""Strict replay: which recorded exchange a live request is, or how it differs."""

from __future__ import annotations

import difflib
import heapq
import json
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from pydantic_core import from_json

from loopsim.cassette.delta import shared_ends
from loopsim.cassette.model import Cassette, Exchange
from loopsim.cassette.scrub import Scrubber
from loopsim.cassette.text import printable
from loopsim.cassette.volatile import Comparer, Difference, is_absent
from loopsim.wire import HttpRequest, find_api
from loopsim.wire.growth import Seam
from loopsim.wire.registry import path_of

# These label a request for the provider's books, and the model never sees them.
_UNSEEN_FIELDS = ("metadata", "user", "safety_identifier", "prompt_cache_key")
_CANDIDATES = 64
_WINDOW, _MARGIN = 400, 100
_DIFF_LINES, _DIFF_WIDTH = 40, 160


@dataclass(frozen=True, slots=True)
class Divergence:
    """Where a run left the tape. The message is scrubbed, and fit to print."""

    kind: Literal["changed", "longer", "shorter"]
    message: str

    def __str__(self) -> str:
        return self.message


class Matcher:
    """Hands out each exchange of a cassette once. It is not thread-safe.

    Model calls must come in the recorded order where the timings show that they were made one at
    a time. Hosts, keys and other headers are not compared.
    """

    def __new__(cls, cassette: Cassette, *_: Any, **__: Any) -> Matcher:
        """So that whoever holds a cassette need not ask whether it was imported."""
        if not cassette.imported:
            return super().__new__(cls)
        from loopsim.cassette.imports.matcher import ImportMatcher

        return super().__new__(ImportMatcher)

    def __init__(
        self, cassette: Cassette, scrubber: Scrubber | None = None, drawn: Iterable[bytes] = ()
    ) -> None:
        self._exchanges = cassette.exchanges
        self._scrubber = scrubber or Scrubber()
        self._comparer = Comparer(cassette.recorded_at, self._scrubber.text, drawn)
        self._routes = [_route(e.method, e.url) for e in self._exchanges]
        # The unplayed exchanges, in order: model calls, and all else.
        self._calls: dict[int, None] = {}
        self._others: dict[int, None] = {}
        self._by_size: dict[int, list[int]] = defaultdict(list)
        for index, exchange in enumerate(self._exchanges):
            (self._calls if find_api(exchange.method, exchange.url) else self._others)[index] = None
            self._by_size[exchange.request_body.size].append(index)
        self._total = len(self._calls)
        self.last_matched = -1  # the index of the exchange
        self._in_order = _one_at_a_time([self._exchanges[index] for index in self._calls])
        self._agreed: deque[tuple[Seam, Seam]] = deque(maxlen=_CANDIDATES)

    def match(self, request: HttpRequest) -> Exchange | Divergence:
        api, route = find_api(request.method, request.url), _route(request.method, request.url)
        pending = self._calls if api else self._others
        tried: list[int] = []
        for index in self._candidates(pending, request.body):
            if index in tried or not self._same_route(index, route):
                continue
            tried.append(index)
            recorded = self._exchanges[index].request_body.read()
            if self._same_body(recorded, request.body, api.history_key if api else ""):
                del pending[index]
                self.last_matched = index
                return self._exchanges[index]
        self._scrubber.learn_from(request, {})
        return self._divergence(request, pending, tried)

    def finish(self) -> Divergence | None:
        """Call it when the run has ended: were any recorded model calls not made?"""
        if not self._calls:
            return None
        first = next(iter(self._calls))
        message = (
            f"the run made {self._total - len(self._calls)} of the {self._total} recorded model "
            f"calls; it never sent exchange {first + 1}, which ends:"
        )
        ending = self._ending(self._exchanges[first].request)
        return Divergence("shorter", f"{message}\n{self._diff(ending, '')}")

    def _candidates(self, pending: dict[int, None], body: bytes) -> Iterator[int]:
        if not pending:
            return
        if pending is self._calls and self._in_order:
            yield next(iter(pending))
            return
        # Exact matches first: parallel requests may differ in nothing but an id.
        for index in self._by_size.get(len(body), ()):
            if index in pending and self._exchanges[index].request_body.read() == body:
                yield index
        yield next(iter(pending))
        yield from heapq.nsmallest(
            _CANDIDATES,
            pending,
            key=lambda i: abs(self._exchanges[i].request_body.size - len(body)),
        )

    def _same_route(self, index: int, route: str) -> bool:
        recorded = self._routes[index]
        return recorded == route or self._comparer.same_text(recorded, route)

    def _same_body(self, recorded: bytes, live: bytes, history_key: str) -> bool:
        """From the cheapest test to the dearest, since a history is resent on every turn."""
        if recorded == live:
            return True
        for position, (recorded_seam, live_seam) in enumerate(self._agreed):
            if (old := recorded_seam.grown_to(recorded)) and (new := live_seam.grown_to(live)):
                if self._comparer.difference(old[1], new[1]):
                    break
                self._agreed[position] = old[0], new[0]
                return True
        if self._differ_in_one_volatile_spot(recorded, live):
            return True
        if self._comparer.difference(_parsed(recorded), _parsed(live)):
            return False
        first, second = (Seam.find(body, history_key) for body in (recorded, live))
        if first and second:
            self._agreed.appendleft((first, second))
        return True

    def _differ_in_one_volatile_spot(self, recorded: bytes, live: bytes) -> bool:
        prefix, suffix = shared_ends(recorded, live)
        if max(len(recorded), len(live)) - prefix - suffix > _WINDOW:
            return False
        start, after = max(0, prefix - _MARGIN), max(0, suffix - _MARGIN)
        old, new = (body[start : len(body) - after].decode("latin-1") for body in (recorded, live))
        return self._comparer.same_text(old, new)

    def _divergence(
        self, request: HttpRequest, pending: dict[int, None], tried: list[int]
    ) -> Divergence:
        route = _route(request.method, self._scrubber.url(request.url))
        if pending is self._others and not tried:
            return Divergence("longer", f"the cassette has no more of {printable(route)}")
        if not pending:
            message = (
                f"the run went on after the {self._total} recorded model calls; the next ends:"
            )
            return Divergence("longer", f"{message}\n{self._diff('', self._ending(request))}")

        def likeness(index: int) -> int:
            return sum(shared_ends(self._exchanges[index].request_body.read(), request.body))

        index = max(tried, key=likeness, default=next(iter(pending)))
        recorded = _parsed(self._exchanges[index].request_body.read())
        found = self._comparer.difference(recorded, _parsed(request.body)) if tried else None
        path, old, new = found or Difference("the endpoint", self._routes[index], route)
        old, new = _shown(old), _shown(new)
        where = printable(self._scrubber.text(path.lstrip("."))) or "the body"
        heading = f"the request differs from exchange {index + 1} at {where}:"
        return Divergence(
            "changed", f"{heading}\n{self._diff(old, self._comparer.aligned(old, new))}"
        )

    def _ending(self, request: HttpRequest) -> str:
        api, body = find_api(request.method, request.url), _parsed(request.body)
        history = body.get(api.history_key) if api and isinstance(body, dict) else body
        return _shown(history[-1] if history and isinstance(history, list) else history)

    def _diff(self, recorded: str, live: str) -> str:
        old, new = (self._scrubber.text(text) for text in (recorded, live))
        # Start near the change, which may lie deep inside one long line.
        same, _ = shared_ends(old.encode("ascii", "replace"), new.encode("ascii", "replace"))
        start = max(0, same - _DIFF_WIDTH // 2)
        old_lines, new_lines = (
            ("..." * bool(start) + text[start:]).split("\n")[:_DIFF_LINES] if text else []
            for text in (old, new)
        )
        lines = difflib.unified_diff(old_lines, new_lines, "recorded", "live", lineterm="", n=2)
        return "\n".join(
            printable(line[:_DIFF_WIDTH]) + "..." * (len(line) > _DIFF_WIDTH)
            for line in lines
            if not line.startswith("@@")
        )


def _route(method: str, url: str) -> str:
    """What a URL says about a request. A replay may reach the same API by another address."""
    path = path_of(url)
    if api := find_api(method, url):
        model = re.search(r"/(?:models|deployments)/([^/]+)", path)
        return f"{api.title} ({model[1]})" if model else api.title
    query = "&".join(sorted(url.partition("?")[2].split("&")))
    return f"{method.upper()} {path}?{query}".removesuffix("?")


def _one_at_a_time(calls: list[Exchange]) -> bool:
    return all(
        earlier.started is not None
        and earlier.seconds is not None
        and later.started is not None
        and earlier.started + earlier.seconds <= later.started + 0.0002  # timings are rounded
        for earlier, later in pairwise(calls)
    )


def _parsed(body: bytes) -> Any:
    try:
        document = from_json(body)
    except ValueError:
        return body.decode(errors="backslashreplace")
    if isinstance(document, dict):
        return {key: value for key, value in document.items() if key not in _UNSEEN_FIELDS}
    return document


def _shown(value: Any) -> str:
    if is_absent(value):
        return ""
    return (
        value
        if value and isinstance(value, str)
        else json.dumps(value, indent=2, ensure_ascii=False)
    )
