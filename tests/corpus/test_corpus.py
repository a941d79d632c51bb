"""Each planted fault is caught by the right check, and the loop that it was planted in passes.

A fault changes one piece of a sound loop, so it is driven by that loop's control run.
benchmarks/verdicts.py plays the whole suite against every sound loop.
"""

import pytest
from corpus.shared import measure, play, shared_sessions
from corpus.table import FAULTS, LOOPS, sound_parent


@pytest.fixture(scope="module")
def session_on():
    with shared_sessions() as session:

        def on(loop):
            file = "any_chat.py" if loop.startswith("openai_chat") else "any_loop.py"
            return session(LOOPS / file, loop, learnt_from=sound_parent(loop))

        yield on


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_planted_fault_is_caught_by_the_right_check(fault, session_on):
    session = session_on(fault.name)
    if fault.check:
        result = play(session, fault.scenario)
        assert (result.verdict, result.checks.get(fault.check)) == ("fail", False), result
        assert result.checks["stops"] == (fault.check != "stops"), result
    if fault.layer:
        guard = measure(session, fault.layer)
        assert not guard.met and guard.gap, guard


@pytest.mark.parametrize("loop", sorted({sound_parent(fault.name) for fault in FAULTS}))
def test_the_loop_without_the_fault_is_not_accused(loop, session_on):
    session = session_on(loop)
    assert session.control is None, session.control[0]
    faults = [fault for fault in FAULTS if sound_parent(fault.name) == loop]
    for scenario_id in {fault.scenario for fault in faults if fault.scenario}:
        result = play(session, scenario_id)
        # A loop whose deadline is an alarm refuses to start in a thread, which is no false promise.
        assert result.verdict == ("skip" if "thread" in scenario_id else "pass"), result
    for layer in {fault.layer for fault in faults if fault.layer}:
        assert measure(session, layer).met, layer
