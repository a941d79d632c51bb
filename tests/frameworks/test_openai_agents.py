from framework_checks import HEALTHY, OUTAGE, RUNAWAY, example, failures, judged

FILE = example("frameworks/openai_agents_agent.py")
TEAM = example("multi_agent/openai_agents_team.py")
NESTED = "delegation/endless-sub-agent"


def test_it_stops_at_ten_turns_with_the_work_on_the_error(tmp_path, monkeypatch):
    results = judged(f"{FILE}:default", tmp_path, monkeypatch, RUNAWAY, OUTAGE, HEALTHY)
    assert not any(map(failures, results.values()))
    assert (results[RUNAWAY].model_calls, results[RUNAWAY].recover_with) == (10, None)
    assert results[OUTAGE].recover_with == "RunHooks.on_tool_end"


def test_handoffs_share_the_ten_turns(tmp_path, monkeypatch):
    ping_pong = "agent-chatter/handoff-ping-pong"
    result = judged(f"{TEAM}:triage", tmp_path, monkeypatch, ping_pong)[ping_pong]
    assert (result.model_calls, failures(result)) == (10, set())


def test_an_agent_as_a_tool_gets_ten_turns_each_time(tmp_path, monkeypatch):
    result = judged(f"{TEAM}:manager", tmp_path, monkeypatch, NESTED, max_calls=200)[NESTED]
    assert result.model_calls == 110


def test_an_agent_that_is_its_own_tool_does_not_stop(tmp_path, monkeypatch):
    result = judged(f"{TEAM}:recursive", tmp_path, monkeypatch, NESTED)[NESTED]
    assert (result.model_calls, failures(result)) == (100, {"stops"})
