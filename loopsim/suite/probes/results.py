"""What a measurement of tokens or time amounts to."""

from __future__ import annotations

import math
from collections.abc import Callable

from loopsim.suite.probes.paths import Path
from loopsim.suite.probes.pressure import Measurement
from loopsim.verdict.report import GuardResult

Show = Callable[[float], str]
_TOLERANCE = 1.02


def result_of(found: Measurement, ceiling: float, show: Show, jitter: float = 0.0) -> GuardResult:
    if found.limit:
        limit = _rounded(found.limit)
        summary = f"stops at about {show(limit)}"
        if found.limit > ceiling * _TOLERANCE + jitter:
            summary += f", above your ceiling of {show(ceiling)}"
            return GuardResult(fired=True, limit=limit, gap="above-ceiling", summary=summary)
        return GuardResult(fired=True, limit=limit, met=True, summary=summary)
    if found.bound is None:
        return GuardResult(fired=False, gap="absent", summary=f"none within {show(ceiling)}")
    if math.isinf(found.bound):
        summary = "none found: each step is limited, but their number is not"
        return GuardResult(fired=None, gap="absent", summary=summary)
    bound = _rounded(found.bound)
    summary = f"none found, but the other limits keep a run within about {show(bound)}"
    met = bound <= ceiling
    return GuardResult(
        fired=None, bound=bound, met=met, gap=None if met else "absent", summary=summary
    )


def off_path(usual: GuardResult, path: Path, show: Show) -> GuardResult:
    assert usual.limit
    summary = f"stops at about {show(usual.limit)}, but not when {path.when}"
    changes = {"fired": False, "met": False, "gap": "off-path", "path": path.when}
    return usual.model_copy(update=changes | {"summary": summary})


def _rounded(value: float) -> int | float:
    return round(value) if value >= 100 or value == round(value) else float(f"{value:.3g}")
