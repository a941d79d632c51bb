import pytest
from framework_checks import HEALTHY, RUNAWAY, example, failures, judged, variant
from harness import run_suite

FILE = example("frameworks/llama_index_agent.py")


@pytest.mark.parametrize("name", ["default", "react_agent"])
def test_the_cap_raises_and_the_work_is_in_the_events(name, tmp_path, monkeypatch):
    results = judged(f"{FILE}:{name}", tmp_path, monkeypatch, RUNAWAY, HEALTHY)
    assert (results[RUNAWAY].model_calls, results[RUNAWAY].tool_calls) == (20, 19)
    assert results[RUNAWAY].recover_with == "handler.stream_events()"
    assert not any(map(failures, results.values()))


def test_a_function_that_only_awaits_the_agent_loses_the_work(tmp_path, monkeypatch):
    source = """
        from llama_index_agent import default
        async def run(task):
            return await default.run(task)
    """
    result = judged(f"{variant(tmp_path, source)}:run", tmp_path, monkeypatch, RUNAWAY)[RUNAWAY]
    assert failures(result) == {"partial-output"}
    assert "stream_events" in result.findings[0].fix


@pytest.mark.parametrize("name", ["own_guards", "with_loopsim_guards"])
def test_guards_count_a_streams_tokens(name, tmp_path, monkeypatch):
    heavy = "tokens/heavy-reasoning"
    results = judged(f"{FILE}:{name}", tmp_path, monkeypatch, heavy, HEALTHY)
    assert not any(map(failures, results.values()))


def test_handoffs_share_one_cap(tmp_path, monkeypatch):
    source = """
        from llama_index_agent import *
        from llama_index.core.agent.workflow import AgentWorkflow
        from llama_index.core.query_engine import CustomQueryEngine
        from llama_index.core.tools import QueryEngineTool

        class Archive(CustomQueryEngine):
            def custom_query(self, query_str):
                return search(query_str)

        tools = [QueryEngineTool.from_defaults(Archive())]
        reader = FunctionAgent(name="reader", description="Reads.", llm=OpenAI(MODEL), tools=tools)
        writer = FunctionAgent(name="writer", description="Writes.", llm=OpenAI(MODEL))
        team = AgentWorkflow([reader, writer], root_agent="reader")
    """
    rally = "agent-chatter/handoff-ping-pong"
    monkeypatch.chdir(tmp_path)
    report = run_suite(f"{variant(tmp_path, source)}:team", k=rally)
    assert (report.scenarios[0].model_calls, report.verdict) == (20, "pass")
    assert len(report.traces[rally].roles) == 2
    assert report.loop.tools == {"handoff": "handoff", "query_engine_tool": "fake"}
