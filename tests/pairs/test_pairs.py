"""Mechanisms from public bug reports. Each is a pair of agents that differ in that one thing."""

import pytest
from harness import session_for
from pairs.table import PAIRS, load, options

from loopsim.scenario.files import catalogue, select


def decide(pair, side):
    """The guard that decides the pair, or the result of the scenario that does."""
    with session_for(load(pair.name, side), jobs=1, **options(pair.name)) as session:
        if session.control:
            return session.control[0]
        if "/" not in pair.decided_by:
            return session.measure(pair.decided_by)
        return session.play(*select(catalogue(), [pair.decided_by]))[0]


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.name)
def test_the_bug_is_caught_for_the_right_reason_and_its_fix_passes(pair):
    buggy, fixed = decide(pair, "buggy"), decide(pair, "fixed")
    if "/" in pair.decided_by:
        assert [f"{each.check} {each.kind}".strip() for each in buggy.findings] == [pair.reason]
        assert fixed.verdict == "pass", fixed
    else:
        assert buggy.fails and pair.reason in buggy.path, buggy
        assert fixed.fired and fixed.met, fixed
