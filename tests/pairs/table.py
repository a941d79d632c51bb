"""For each pair, the scenario or guard layer that tells it apart, and what that must say."""

import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

LOOPS = Path(__file__).parent / "loops"


class Pair(NamedTuple):
    name: str
    decided_by: str
    reason: str  # a finding's check and kind, or words of a guard's path


def options(name):
    return {"real_tool": ["delegate"]} if "children" in name else {}


def load(name, side):
    """The function itself, so that the SDK is imported once for all the pairs."""
    sys.path.insert(0, str(LOOPS))
    try:
        return getattr(import_module(name), side)
    finally:
        sys.path.remove(str(LOOPS))


_TABLE = """
cache_not_counted         tokens                                 cache
cap_reported_as_done      endless-tools/fresh-arguments          honest-stop
children_not_charged      tokens                                 sub-agents
failure_count_forgotten   unbounded-retry/failures-take-turns    stops retries
refunded_tool             iterations                             run_command
siblings_discarded        endless-tools/one-failure-in-a-batch   partial-output siblings
streamed_text_lost        time/trickling-text                    partial-output streamed
tool_always_forced        healthy/direct-answer                  finishes forced
truncated_repeat_key      healthy/long-arguments                 finishes long-arguments
"""
PAIRS = [Pair(*line.split(maxsplit=2)) for line in _TABLE.strip().splitlines()]
