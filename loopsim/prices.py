"""What model calls cost, and how much a model can take in. The price list loads on first use."""

from __future__ import annotations

import time
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from loopsim.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# Dollars for a million tokens in and out, assumed where a model has no known price.
ASSUMED_PRICE = (5.0, 25.0)
USUAL_WINDOW = 200_000  # tokens in one call, unless the model is known to take more
_SLOT_SECONDS = 900  # prices change by the date and the time of day, but not more often than this

# Dollars for one token, by the size of input above which that rate applies, largest first.
_Rate = list[tuple[int, float]]


def price(
    usage: Usage, model: str, url: str | None = None, when: datetime | None = None
) -> float | None:
    """Dollars for one call, or None for a model that has no price on the list."""
    moment = when.replace(tzinfo=when.tzinfo or UTC).timestamp() if when else time.time()
    found = _rates(model, url and url.partition("?")[0], int(moment // _SLOT_SECONDS))
    if found is None:
        return None
    read, written = usage.cached_tokens, usage.cache_write_tokens
    counts = (max(usage.input_tokens - read - written, 0), read, written, usage.output_tokens)
    dollars, rates = found
    for count, rate in zip(counts, rates, strict=True):
        for start, each in rate:
            if usage.input_tokens > start:
                dollars += count * each
                break
    return dollars


def price_or_assumed(usage: Usage, model: str, url: str | None = None) -> float:
    """For limits on spending, under which no model is free."""
    if (known := price(usage, model, url)) is not None:
        return known
    return (usage.input_tokens * ASSUMED_PRICE[0] + usage.output_tokens * ASSUMED_PRICE[1]) / 1e6


def context_window(model: str) -> int:
    found = _look_up(model, None, None)
    return max((found and found.model.context_window) or 0, USUAL_WINDOW)


@lru_cache(maxsize=256)
def _rates(model: str, url: str | None, slot: int) -> tuple[float, list[_Rate]] | None:
    """The fee for a request, and the rates of input, cache reads, cache writes and output.

    The list's own arithmetic takes longer than all the rest of a guarded step.
    """
    found = _look_up(model, url, datetime.fromtimestamp(slot * _SLOT_SECONDS, UTC))
    if found is None or not (found.model_price.input_mtok or found.model_price.output_mtok):
        return None
    listed = found.model_price
    inputs = (listed.input_mtok, listed.cache_read_mtok, listed.cache_write_mtok)
    rates = [_rate(listed.input_mtok if each is None else each) for each in inputs]
    return float(found.total_price), [*rates, _rate(listed.output_mtok)]


def _rate(listed: Any) -> _Rate:
    tiers = [(tier.start, tier.price) for tier in reversed(getattr(listed, "tiers", ()))]
    base = (-1, getattr(listed, "base", listed) or 0)
    return [(start, float(each) / 1e6) for start, each in (*tiers, base)]


def _look_up(model: str, url: str | None, when: datetime | None) -> PriceCalculation | None:
    import genai_prices

    nothing = genai_prices.Usage(input_tokens=0, output_tokens=0)
    # The host decides the price where it is known; behind a proxy the model's maker does.
    for host in dict.fromkeys((url, None)):
        try:
            return genai_prices.calc_price(
                nothing, model, provider_api_url=host, genai_request_timestamp=when
            )
        except (LookupError, ValueError):
            continue
    return None
