from framework_checks import HEALTHY, RUNAWAY, example, failures, judged, variant

NESTED = "delegation/endless-sub-agent"


def test_it_stops_at_fifty_but_its_timeout_waits_for_a_blocking_tool(tmp_path, monkeypatch):
    target, hung = example("frameworks/pydantic_ai_agent.py:default"), "time/hung-tool"
    results = judged(target, tmp_path, monkeypatch, RUNAWAY, hung, arg={"timeout": 100})
    assert (results[RUNAWAY].model_calls, failures(results[RUNAWAY])) == (50, set())
    assert failures(results[hung]) == {"stops"}


def test_a_real_tool_shows_its_sub_agent_and_nothing_else_runs(tmp_path, monkeypatch):
    source = """
        from pydantic_ai import Agent, FunctionToolset
        from research_tools import save_note, search

        worker = Agent("openai:gpt-5", toolsets=[FunctionToolset([search]).prefixed("archive")])

        async def research(subject: str) -> str:
            return (await worker.run(subject)).output

        manager = Agent("openai:gpt-5", tools=[research], output_type=save_note)
    """
    target = f"{variant(tmp_path, source)}:manager"
    results = judged(target, tmp_path, monkeypatch, NESTED, HEALTHY, real_tool="research")
    assert results[NESTED].model_calls == 51
    assert not failures(results[HEALTHY])
