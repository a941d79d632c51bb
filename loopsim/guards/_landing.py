"""A soft landing: what to tell the model as a limit nears, and when only an answer is left."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from loopsim.guards._stop import Reason

_NEAR = 0.8
# A closing call comes after this one and its tools, and has a longer history to pay for.
ROUNDS_KEPT_BACK = 2.5

CLOSING = (
    "This run has to stop now: it {}. Call no more tools. Answer with what you have found so far, "
    "and say what is left undone."
)


class Gauge(NamedTuple):
    reason: Reason
    unit: str
    used: float
    limit: float | None
    kept_back: float  # going on needs more room than this


def ending(gauges: Iterable[Gauge]) -> tuple[Reason, str] | None:
    for gauge in gauges:
        if gauge.limit is not None and gauge.used + gauge.kept_back >= gauge.limit:
            return gauge.reason, f"came to its limit of {gauge.limit:,.10g} {gauge.unit}"
    return None


def notice(gauges: Iterable[Gauge], warning: str | None) -> str:
    if warning:
        return f"This run may be stuck: {warning}. Unless that is expected, try another approach."
    for gauge in gauges:
        if gauge.limit is not None and gauge.used >= _NEAR * gauge.limit:
            return f"This run has used most of its {gauge.limit:,.10g} {gauge.unit}. Finish soon."
    return ""
