"""What model calls cost, and how much a model can take in. The price list loads on first use."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from loopsim.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

# Dollars for a million tokens in and out, assumed where a model has no known price.
ASSUMED_PRICE = (5.0, 25.0)
USUAL_WINDOW = 200_000  # tokens in one call, unless the model is known to take more


def price(
    usage: Usage, model: str, url: str | None = None, when: datetime | None = None
) -> float | None:
    """Dollars for one call, or None for a model that is not on the list."""
    found = _look_up(usage, model, url, when)
    return float(found.total_price) if found else None


def price_or_assumed(usage: Usage, model: str, url: str | None = None) -> float:
    """For limits on spending, under which no model is free."""
    if (known := price(usage, model, url)) is not None:
        return known
    return (usage.input_tokens * ASSUMED_PRICE[0] + usage.output_tokens * ASSUMED_PRICE[1]) / 1e6


def context_window(model: str) -> int:
    found = _look_up(Usage(), model, None, None)
    return max((found and found.model.context_window) or 0, USUAL_WINDOW)


def _look_up(
    usage: Usage, model: str, url: str | None, when: datetime | None
) -> PriceCalculation | None:
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    # The host decides the price where it is known; behind a proxy the model's maker does.
    for host in dict.fromkeys((url, None)):
        try:
            return genai_prices.calc_price(
                tokens, model, provider_api_url=host, genai_request_timestamp=when
            )
        except (LookupError, ValueError):
            continue
    return None
