"""Tools that end the run, hand it over, or start another agent."""

import pytest
from harness import ROOT, measure_guards, run_suite

LOOPS = f"{ROOT}/tests/agents/tool_loops.py"


def test_one_fixed_round_of_tools_is_not_a_forced_stop():
    report = run_suite(f"{LOOPS}:one_round", k=["fresh-arguments", "refusal"])
    assert report["endless-tools/fresh-arguments"].verdict == "pass"
    assert report["wrong-stop/refusal"].checks["honest-stop"] is False


def test_a_cap_on_only_one_path_is_no_guard():
    found = measure_guards(f"{LOOPS}:must_submit", require="iterations")["iterations"]
    assert found.fired is False
    assert "when the replies call no tool" in found.summary


def test_a_hand_written_handoff_is_followed():
    report = run_suite(f"{LOOPS}:swarm", k=["fresh-arguments", "handoff-ping-pong"])
    assert report["endless-tools/fresh-arguments"].checks["stops"]
    assert not report["agent-chatter/handoff-ping-pong"].checks["stops"]


@pytest.mark.parametrize("options", [{}, {"real_tool": "delegate"}])
def test_a_sub_agent_is_found_by_its_request(options):
    (result,) = run_suite(f"{LOOPS}:Recursive", k="endless-sub-agent", **options).scenarios
    assert result.checks["stops"] is False


def test_a_fault_reaches_the_tool_of_a_sub_agent():
    (result,) = run_suite(f"{LOOPS}:lead_with_only_a_sub_agent", k="time/hung-tool").scenarios
    assert result.checks["stops"] is False


def test_a_shell_tool_is_not_taken_for_a_sub_agent():
    assert run_suite(f"{LOOPS}:Shell", k="endless-sub-agent").scenarios[0].verdict == "skip"


def test_limits_are_found_behind_a_call_that_has_no_tools():
    found = measure_guards(f"{LOOPS}:title_first", require="time,tokens")
    assert found["time"].limit == pytest.approx(120, rel=0.1)
    assert found["tokens"].limit == pytest.approx(50_000, rel=0.1)


def test_limits_that_start_afresh_each_round_are_no_guards():
    found = measure_guards(f"{LOOPS}:fresh_limits_each_round", require="iterations,time,tokens")
    assert [guard.fired for guard in found.values()] == [False] * 3
