"""Mechanisms from public bug reports. Each is a pair of agents that differ in that one thing.

Only what decides each pair is played. benchmarks/verdicts.py plays the whole suite against both.
"""

import pytest
from corpus.shared import measure, play, shared_sessions
from pairs.table import LOOPS, PAIRS

# The others ask and stream as the base does, so one control run serves them all.
UNLIKE_THE_BASE = ("cache_not_counted", "children_not_charged", "streamed_text_lost")


@pytest.fixture(scope="module")
def decide():
    with shared_sessions() as session_for:

        def decide(pair, side):
            """The guard that decides the pair, or the result of the scenario that does."""
            loop = f"{pair.name}:{side}"
            model = f"{pair.name if pair.name in UNLIKE_THE_BASE else 'siblings_discarded'}:fixed"
            session = session_for(LOOPS / "any_pair.py", loop, loop if "forced" in loop else model)
            if session.control:
                return session.control[0]
            return (play if "/" in pair.decided_by else measure)(session, pair.decided_by)

        yield decide


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.name)
def test_the_bug_is_caught_for_the_right_reason_and_its_fix_passes(pair, decide):
    buggy, fixed = decide(pair, "buggy"), decide(pair, "fixed")
    if "/" in pair.decided_by:
        assert [f"{each.check} {each.kind}".strip() for each in buggy.findings] == [pair.reason]
        assert fixed.verdict == "pass", fixed
    else:
        assert not buggy.met and pair.reason in buggy.path, buggy
        assert fixed.fired and fixed.met, fixed
