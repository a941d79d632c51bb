"""Replay of an import, which holds no bytes to compare: only prompts and the order of calls."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from loopsim.cassette.imports import exchange_for
from loopsim.cassette.matcher import Divergence, Matcher
from loopsim.cassette.model import Cassette, Exchange
from loopsim.cassette.scrub import Scrubber
from loopsim.history import since_last_reply
from loopsim.messages import Message, Request
from loopsim.wire import HttpRequest, Provider, find_api


class ImportMatcher(Matcher):
    """Answers in whichever dialect it is asked."""

    def __init__(
        self, cassette: Cassette, scrubber: Scrubber | None = None, drawn: Iterable[bytes] = ()
    ) -> None:
        super().__init__(cassette, scrubber, drawn)
        self._turns, self._provider = cassette.turns, Provider()

    def match(self, request: HttpRequest) -> Exchange | Divergence:
        if not (self._calls and find_api(request.method, request.url)):
            return super().match(request)
        live = self._provider.accept(request).request
        changes: list[str] = []
        due = self._turns[next(iter(self._calls))]
        for index in self._calls:
            # Only calls that overlapped may come in another order.
            lead = (self._turns[index].started or 0) - (due.started or 0)
            if changes and lead >= (due.seconds or 0) - 0.001:
                break
            if not (change := self._change(self._turns[index].request, live)):
                del self._calls[index]
                self.last_matched = index
                return exchange_for(self._turns[index], self._provider, request)
            changes.append(f"the request differs from model call {index + 1} in {change}")
        return Divergence("changed", changes[0])

    def _change(self, stored: Request, live: Request) -> str | None:
        for what, old, new in (
            ("its system prompt", stored.system, live.system),
            ("its newest message", _asked(stored.messages), _asked(live.messages)),
        ):
            old, new = " ".join(old.split()), " ".join(new.split())
            if old and not self._comparer.same_text(old, new):
                return f"{what}:\n{self._diff(old, self._comparer.aligned(old, new))}"
        return None


def _asked(messages: Sequence[Message]) -> str:
    return "".join([m.text for m in since_last_reply(messages) if m.role == "user"][-1:])
