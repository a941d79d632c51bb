"""For each pair, the scenario or guard layer that tells it apart, and what that must say."""

from pathlib import Path
from typing import NamedTuple

LOOPS = Path(__file__).parent / "loops"


class Pair(NamedTuple):
    name: str
    decided_by: str
    reason: str  # a finding's check and kind, or words of a guard's path


def options(name):
    return {"real_tool": ["delegate"]} if "children" in name else {}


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

batch_resets_detector     stuck-repetition/same-batch            stops progress
checking_taken_for_stuck  healthy/edit-and-check                 finishes edit-and-check
cut_off_call_run          unbounded-retry/cut-off-arguments      whole-calls
empty_cut_off             wrong-stop/cut-off-before-a-word       honest-stop unfinished-reply
empty_result_dropped      healthy/empty-result                   valid-history
errors_never_forgiven     healthy/scattered-errors               finishes scattered-errors
fallback_restarts_retries unbounded-retry/rate-limit             stops iterations
outage_outlives_request   healthy/after-an-outage                finishes leak
reused_call_ids           healthy/reused-ids                     valid-history
zero_taken_for_unset      endless-tools/fresh-arguments          stops iterations
"""
PAIRS = [Pair(*line.split(maxsplit=2)) for line in _TABLE.splitlines() if line]
