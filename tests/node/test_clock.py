"""A Node agent's timers and clocks run on virtual time, and its fetch is caught at any address."""

import shutil
from pathlib import Path

import pytest
from harness import run_suite, session_for

AGENT = ["node", str(Path(__file__).with_name("agent.cjs"))]
HUNG = "time/hung-model"

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="it needs Node")


@pytest.mark.parametrize("how", ["signal", "timer", "interval"])
def test_a_ten_minute_timer_interrupts_a_hung_call(how):
    result = run_suite([*AGENT, how], k=HUNG)[HUNG]
    assert result.verdict == "pass"
    assert result.virtual_seconds == pytest.approx(600, abs=10)


def test_without_a_deadline_the_ceiling_ends_the_run():
    result = run_suite([*AGENT, "none"], k=HUNG)[HUNG]
    assert (result.checks["stops"], result.virtual_seconds) == (False, 3600)


@pytest.mark.parametrize("how", ["date", "performance"])
def test_a_deadline_that_is_read_from_a_clock_is_measured(how):
    with session_for([*AGENT, how]) as session:
        assert session.measure("iterations").limit == 30
        assert session.measure("time").limit == pytest.approx(600, rel=0.1)
