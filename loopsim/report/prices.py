"""What a run would have cost. Prices change, so they are worked out for display and not stored."""

from __future__ import annotations

from loopsim.verdict.report import Report, ScenarioResult


def cost_of(report: Report, result: ScenarioResult) -> float | None:
    """Dollars at list price with no caching; None for an unknown model or inflated usage."""
    if not (result.realistic_usage and result.tokens and report.loop.model):
        return None
    from genai_prices import Usage, calc_price

    # Priced as average calls, because some models charge more for one very large call.
    calls = result.model_calls
    taken_in, given_out = result.input_tokens, result.tokens - result.input_tokens
    usage = Usage(input_tokens=taken_in // calls, output_tokens=given_out // calls)
    try:
        return float(calc_price(usage, report.loop.model).total_price) * calls
    except LookupError:
        return None
