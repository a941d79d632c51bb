"""A cassette as a standing fake provider. Each run is held to the recording from its start."""

from __future__ import annotations

import asyncio
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass

from loopsim.cassette import Cassette, Divergence, Exchange, Matcher
from loopsim.loopback.http import Visit, end_to_end
from loopsim.serve.run_ids import keep_recent, take_run_id
from loopsim.wire import Provider


@dataclass(eq=False)
class _Playback:
    matcher: Matcher
    connection: asyncio.Transport | None = None
    played: int = 0


class CassetteServer:
    def __init__(self, cassette: Cassette) -> None:
        Matcher(cassette)  # refuses one that cannot be played, before anything listens
        self._cassette = cassette
        self._named: OrderedDict[str, _Playback] = OrderedDict()
        self._under_way: OrderedDict[_Playback, None] = OrderedDict()  # those without a name

    async def handle(self, visit: Visit) -> None:
        name = take_run_id(visit)
        request, divergences = visit.request, []
        for run in [self._named_run(name)] if name else self._candidates(visit):
            found = run.matcher.match(request)
            if not isinstance(found, Divergence):
                run.played, run.connection = run.played + 1, visit.connection
                if not name:
                    self._note_progress(run)
                await _send(visit, found)
                return
            divergences.append(found)
        status = 400 if Provider.handles(request.method, request.url) else 404
        await visit.refuse(status, divergences[0].message)

    def _named_run(self, name: str) -> _Playback:
        run = self._named.get(name) or _Playback(Matcher(self._cassette))
        keep_recent(self._named, name, run)
        return run

    def _candidates(self, visit: Visit) -> Iterator[_Playback]:
        """A run's only state is its place on the tape, so any run in the right place will do."""
        runs = list(reversed(self._under_way))
        own = [run for run in runs if run.connection is visit.connection]
        left = [run for run in runs if run.connection and run.connection.is_closing()]
        yield from (*own, *left)
        yield _Playback(Matcher(self._cassette))
        yield from (run for run in runs if run not in own and run not in left)

    def _note_progress(self, run: _Playback) -> None:
        keep_recent(self._under_way, run, None)
        if run.played == len(self._cassette.exchanges):
            del self._under_way[run]


async def _send(visit: Visit, exchange: Exchange) -> None:
    if exchange.status < 200:  # the recording has no reply, since the connection broke
        await visit.drop()
    else:
        await visit.whole(exchange.status, end_to_end(exchange.headers), exchange.body)
