"""What a recorded call cost."""

from __future__ import annotations

from datetime import datetime

from loopsim.messages import Usage


def price(usage: Usage, model: str, url: str, when: datetime | None) -> float | None:
    from genai_prices import Usage as PricedUsage
    from genai_prices import calc_price

    tokens = PricedUsage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
    )
    # The host decides the price where it is known; behind a proxy the model's maker does.
    for host in (url, None):
        try:
            price = calc_price(tokens, model, provider_api_url=host, genai_request_timestamp=when)
        except (LookupError, ValueError):
            continue
        return float(price.total_price)
    return None
