"""A limit that outlives a request: so much for one key in each period, across processes."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from loopsim.guards._stop import require_positive
from loopsim.guards._store import StoreDown, address, open_store, period_key

_NANO = 10**9  # stores count in whole numbers


class Allowance:
    """What `key` may spend in each `period`: an hour, day or month in UTC, or so many seconds.

    `store` is a Redis URL or the path of a file. `when_down` is what becomes of a model call while
    the store cannot be reached.
    """

    def __init__(
        self,
        key: str,
        *,
        dollars: float | None = None,
        tokens: int | None = None,
        calls: int | None = None,
        period: str | float = "day",
        store: str | os.PathLike[str] | None = None,
        when_down: str = "stop",
    ) -> None:
        require_positive(whole=True, tokens=tokens, calls=calls)
        require_positive(dollars=dollars)
        if not (dollars or tokens or calls):
            raise ValueError("an allowance needs a limit: give dollars, tokens or calls")
        if not key or not isinstance(key, str):
            raise ValueError(f"key must be text, such as a tenant's id, not {key!r}")
        if when_down not in ("stop", "allow"):
            raise ValueError(f"when_down must be 'stop' or 'allow', not {when_down!r}")
        period_key(key, period, 0)  # refuses a bad period now
        self.key, self.period = key, period
        self.dollars, self.tokens, self.calls = dollars, tokens, calls
        self._address = address(store)
        open_store(self._address)  # and a bad address
        self._stops_when_down = when_down == "stop"

    def used(self) -> dict[str, float]:
        """The calls, tokens and dollars of this period. Raises `StoreDown` if it cannot know."""
        return self._change(time.time())

    def _change(
        self, at: float, calls: int = 0, tokens: int = 0, dollars: float = 0
    ) -> dict[str, float]:
        amounts = {"calls": calls, "tokens": tokens, "nanodollars": round(dollars * _NANO)}
        key, expires = period_key(f"allowance:{self.key}", self.period, at)
        totals = open_store(self._address).add(key, expires, amounts)
        return {"dollars": totals.pop("nanodollars") / _NANO, **totals}

    def _draw(self, tokens: int, dollars: float, at: float) -> str | None:
        """Count a call, and say why it may not be made. Adding first makes a race harmless."""
        try:
            totals = self._change(at, 1, tokens, dollars)
        except StoreDown as down:
            return f"{self.key!r} cannot be checked: {down}" if self._stops_when_down else None
        # A call whose input is unknown still needs some room.
        for name, limit, least in (
            ("calls", self.calls, 0),
            ("tokens", self.tokens, 0 if tokens else 1),
            ("dollars", self.dollars, 0 if dollars else 1 / _NANO),
        ):
            if limit is not None and totals[name] + least > limit:
                return f"{self.key!r} has used its {limit:,.10g} {name} for this period"
        return None

    def _add(self, calls: int, tokens: int, dollars: float, at: float) -> None:
        if calls or tokens or dollars:
            with suppress(StoreDown):  # the amounts are kept for when it is back
                self._change(at, calls, tokens, dollars)
