import pytest
from framework_checks import HEALTHY, OUTAGE, RUNAWAY, example, failures, judged, variant

FILE = example("frameworks/agno_agent.py")


def test_tool_call_limit_stops_the_tools_and_not_the_loop(tmp_path, monkeypatch):
    file = variant(tmp_path, "from agno_agent import *\nagent = researcher(tool_call_limit=5)")
    result = judged(f"{file}:agent", tmp_path, monkeypatch, RUNAWAY, max_calls=30)[RUNAWAY]
    assert (result.model_calls, result.tool_calls, failures(result)) == (30, 5, {"stops"})
    assert "tool_call_limit" in result.findings[0].fix


@pytest.mark.parametrize(("name", "calls"), [("own_guards", 26), ("with_loopsim_guards", 25)])
def test_guards_stop_it_and_say_so(name, calls, tmp_path, monkeypatch):
    results = judged(f"{FILE}:{name}", tmp_path, monkeypatch, RUNAWAY, HEALTHY, OUTAGE)
    assert results[RUNAWAY].model_calls == calls
    assert not any(map(failures, results.values()))


def test_a_teams_member_is_reached_by_its_id(tmp_path, monkeypatch):
    source = """
        from agno_agent import *
        from agno.team import Team
        team = Team(members=[researcher(name="Archive Reader")], model=OpenAIChat(id="gpt-5-mini"))
    """
    target, nested = f"{variant(tmp_path, source)}:team", "delegation/endless-sub-agent"
    results = judged(target, tmp_path, monkeypatch, nested, HEALTHY, max_calls=30)
    assert (results[nested].tool_calls, failures(results[nested])) == (29, {"stops"})
    assert not failures(results[HEALTHY])


def test_a_script_that_streams_its_answer(tmp_path, monkeypatch):
    source = "from agno_agent import default\ndefault.print_response('Hello', stream=True)"
    script = variant(tmp_path, source)
    results = judged(script, tmp_path, monkeypatch, RUNAWAY, HEALTHY, max_calls=15)
    assert failures(results[RUNAWAY]) == {"stops"}
    assert not failures(results[HEALTHY])
