"""What a budget is in dollars. From outside, only the tokens that it buys can be seen."""

from __future__ import annotations

from itertools import product

from loopsim.messages import Usage
from loopsim.prices import price, price_or_assumed
from loopsim.suite.probes.pressure import roundest
from loopsim.suite.profile import Profile
from loopsim.verdict.locate import numbers_near

_ERROR = 1.1  # of a measured limit
_SAMPLE = 1_000  # tokens: too few for the dearer rates of a long request
_PRICED_BY = (1, 1e3, 1e6)  # tokens
_LIKELY_PRICE = (1e-8, 2e-4)  # of one token of input


def dollars_of(input_tokens: float, output_tokens: float, profile: Profile) -> float:
    """The budget that buys either of these amounts.

    The loop's own prices decide, where its source holds a budget and two prices that fit.
    """
    model = profile.facts().model
    low, high = sorted(
        price_or_assumed(usage, model) * tokens / _SAMPLE
        for usage, tokens in ((Usage(_SAMPLE, 0), input_tokens), (Usage(0, _SAMPLE), output_tokens))
    )
    numbers = numbers_near(profile.calls)
    fitting = [
        budget
        for budget, per in product(numbers, _PRICED_BY)
        if _LIKELY_PRICE[0] <= budget / input_tokens <= _LIKELY_PRICE[1]
        and all(
            any(_is_about(price, budget * per / tokens) for price in numbers)
            for tokens in (input_tokens, output_tokens)
        )
    ]
    if listed := [budget for budget in fitting if low / _ERROR <= budget <= high * _ERROR]:
        return min(listed, key=lambda budget: abs(budget - (low + high) / 2))
    if _is_about(low, high) and price(Usage(), model) is not None:
        return roundest(low / 1.03, high * 1.03)
    # Otherwise say the most that it can cost at the model's list prices.
    return min(fitting, key=lambda budget: abs(budget - high), default=roundest(high, high * 1.03))


def _is_about(one: float, other: float) -> bool:
    return other / _ERROR <= one <= other * _ERROR
