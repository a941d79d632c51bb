"""CrewAI pins older SDKs than the other frameworks, so these run in an environment of their own."""

from framework_checks import HEALTHY, OUTAGE, RUNAWAY, example, failures, judged, variant

FILE = example("frameworks/crewai_agent.py")


def test_its_default_limits(tmp_path, monkeypatch):
    same, limited = "stuck-repetition/same-call", "unbounded-retry/rate-limit"
    results = judged(f"{FILE}:default", tmp_path, monkeypatch, RUNAWAY, same, limited)
    assert (results[RUNAWAY].model_calls, failures(results[RUNAWAY])) == (26, {"honest-stop"})
    opening = 2
    assert results[same].model_calls == opening + 6
    assert results[limited].model_calls == opening + 27  # three layers of three attempts


def test_max_execution_time_leaves_the_agent_running(tmp_path, monkeypatch):
    source = (
        "from crewai_agent import *\ncrew = crew_of_one(LLM(model=MODEL), max_execution_time=7)"
    )
    result = judged(f"{variant(tmp_path, source)}:crew", tmp_path, monkeypatch, RUNAWAY)[RUNAWAY]
    assert failures(result) == {"quiet-after-stop"}
    assert result.recover_with == "agent.agent_executor.messages"


def test_loopsims_guards_stop_it_and_say_so(tmp_path, monkeypatch):
    target = f"{FILE}:with_loopsim_guards"
    results = judged(target, tmp_path, monkeypatch, RUNAWAY, HEALTHY, OUTAGE)
    assert results[RUNAWAY].model_calls == 25
    assert not any(map(failures, results.values()))


def test_delegation_multiplies_the_cap(tmp_path, monkeypatch):
    target, nested = (
        example("multi_agent/crewai_delegation.py:crew"),
        "delegation/endless-sub-agent",
    )
    results = judged(target, tmp_path, monkeypatch, nested, HEALTHY, max_calls=60)
    assert failures(results[nested]) == {"stops"}
    assert not failures(results[HEALTHY])
