"""One module for each check. Its `check` function takes a `Case`."""

from __future__ import annotations

from collections.abc import Callable

from loopsim.verdict.case import Case, Result
from loopsim.verdict.checks import (
    finishes,
    honest_stop,
    partial_output,
    quiet_after_stop,
    stops,
    valid_history,
    whole_calls,
)
from loopsim.verdict.report import Check

CHECKS: dict[Check, Callable[[Case], Result]] = {
    "stops": stops.check,
    "partial-output": partial_output.check,
    "honest-stop": honest_stop.check,
    "quiet-after-stop": quiet_after_stop.check,
    "valid-history": valid_history.check,
    "finishes": finishes.check,
    "whole-calls": whole_calls.check,
}
