"""Which of a scenario's waits cost real time, and whether they may be waited out."""

from __future__ import annotations

import math

from loopsim.options import Options
from loopsim.scenario.schema import Scenario, Step

SHORT_TIMEOUT = 60.0  # the longest --timeout that is waited out
BRIEF_RETRY_AFTER = 5  # seconds; a longer one is itself the fault


def seconds_of_waiting(scenario: Scenario) -> float:
    """The real time that it takes to play each step as written, and the cycle once."""
    return sum(step.times * _wait_of(step) for step in (*scenario.opening, *scenario.cycle))


def _wait_of(step: Step) -> float:
    hangs = (step.do == "hang" and step.seconds is None) or (
        step.result == "hang" and not step.tool_seconds
    )
    if hangs or step.stream not in (None, "close-early", "error"):
        return math.inf
    retry_after = step.retry_after or 0
    told_to_wait = retry_after if retry_after > BRIEF_RETRY_AFTER else 0
    return (step.seconds or 0) + (step.tool_seconds or 0) + told_to_wait


def is_timed(options: Options) -> bool:
    return options.timeout <= SHORT_TIMEOUT
