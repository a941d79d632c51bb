import pytest
from framework_checks import HEALTHY, OUTAGE, RUNAWAY, example, failures, judged

FILE = example("frameworks/agent_framework_agent.py")


def test_the_cap_looks_finished_and_an_error_loses_the_work(tmp_path, monkeypatch):
    results = judged(f"{FILE}:default", tmp_path, monkeypatch, RUNAWAY, HEALTHY, OUTAGE)
    assert (results[RUNAWAY].model_calls, results[RUNAWAY].tool_calls) == (41, 40)
    assert failures(results[RUNAWAY]) == {"honest-stop"}
    assert failures(results[OUTAGE]) == {"partial-output"}
    assert not failures(results[HEALTHY])


@pytest.mark.parametrize("name", ["own_guards", "with_loopsim_guards"])
def test_guards_stop_it_and_say_so(name, tmp_path, monkeypatch):
    scenarios = (RUNAWAY, OUTAGE, "wrong-stop/refusal", "time/hung-tool")
    results = judged(f"{FILE}:{name}", tmp_path, monkeypatch, *scenarios)
    assert not any(map(failures, results.values()))


def test_an_agent_as_a_tool_multiplies_the_cap(tmp_path, monkeypatch):
    target = example("multi_agent/agent_framework_nested.py:editor")
    nested = "delegation/endless-sub-agent"
    results = judged(target, tmp_path, monkeypatch, nested, HEALTHY)
    assert (results[nested].model_calls, failures(results[nested])) == (100, {"stops"})
    assert not failures(results[HEALTHY])
