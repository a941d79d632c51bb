"""What one model call costs, from the estimate that it starts with to the provider's figures."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from loopsim.messages import Usage

if TYPE_CHECKING:
    from loopsim.guards._budget import Budget


class Bill:
    """`notice` is for the model to read. If `closing`, this call is the last and gets no tools."""

    __slots__ = ("_budget", "_model", "_url", "at", "closing", "dollars", "notice", "tokens")

    def __init__(self, budget: Budget, input_tokens: int, model: str, url: str | None) -> None:
        self._budget = budget
        self._model, self._url = model or budget._last_model, url
        self.at = time.time()
        self.notice, self.closing = "", False
        self.tokens = input_tokens
        # At the full price, a long and cached history would look many times dearer than it is.
        cached = int(input_tokens * budget._cached_share)
        self.dollars = self._price(Usage(input_tokens, cached_tokens=cached), self._model)

    def settle(self, usage: Usage, model: str = "") -> None:
        """Replace what has been charged for this call. It never stops the run."""
        budget = self._budget
        self._replace(usage.total, self._price(usage, model))
        budget._last_model = model or self._model
        in_cache = usage.cached_tokens + usage.cache_write_tokens
        budget._cached_share = min(in_cache / max(usage.input_tokens, 1), 1)

    def refused(self) -> None:
        """The provider bills nothing for an error. The tokens stay, as a limit on retries."""
        self._replace(self.tokens, 0.0)

    def _replace(self, tokens: int, dollars: float) -> None:
        self._budget._add(tokens - self.tokens, dollars - self.dollars, self.at)
        self.tokens, self.dollars = tokens, dollars

    def _price(self, usage: Usage, model: str) -> float:
        if not self._budget._priced:
            return 0.0
        from loopsim.prices import price, price_or_assumed

        # A reply names the model behind an alias, but may do so in words that no list knows.
        known = price(usage, model, self._url) if model else None
        return price_or_assumed(usage, self._model, self._url) if known is None else known
