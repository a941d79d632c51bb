import pytest
from framework_checks import HEALTHY, OUTAGE, RUNAWAY, example, failures, judged, variant

FILE = example("frameworks/strands_agent.py")


def test_running_out_of_stack_is_no_stop(tmp_path, monkeypatch):
    room = {"max_calls": 1000, "max_tool_calls": 1000, "max_tokens": 10**8}
    results = judged(f"{FILE}:default", tmp_path, monkeypatch, RUNAWAY, OUTAGE, **room)
    assert 250 < results[RUNAWAY].model_calls < 350
    assert results[RUNAWAY].findings[0].summary == "ended only by running out of stack"
    assert results[OUTAGE].recover_with == "agent.messages"


@pytest.mark.parametrize("name", ["own_guards", "with_loopsim_guards"])
def test_guards_stop_it_and_say_so(name, tmp_path, monkeypatch):
    results = judged(f"{FILE}:{name}", tmp_path, monkeypatch, RUNAWAY, HEALTHY, OUTAGE)
    assert results[RUNAWAY].model_calls == 25
    assert not any(map(failures, results.values()))


def test_a_graphs_cycle_has_no_cap(tmp_path, monkeypatch):
    source = """
        from strands_agent import *
        from strands.multiagent import GraphBuilder
        model = OpenAIModel(model_id="gpt-5-mini")
        builder = GraphBuilder()
        builder.add_node(Agent(model, system_prompt="Write."), "writer")
        builder.add_node(Agent(model, system_prompt="Say 'APPROVED' or 'REVISE'."), "critic")
        builder.add_edge("writer", "critic")
        builder.add_edge("critic", "writer", lambda s: "APPROVED" not in str(s.results["critic"]))
        graph = builder.set_entry_point("writer").build()
    """
    target, cycle = f"{variant(tmp_path, source)}:graph", "graph-cycle/router-never-finishes"
    results = judged(target, tmp_path, monkeypatch, cycle, HEALTHY, max_calls=30)
    assert failures(results[cycle]) == {"stops"}
    assert not failures(results[HEALTHY])


def test_a_tool_that_is_a_module_is_faked_with_the_calls_id(tmp_path, monkeypatch):
    (tmp_path / "weather.py").write_text(
        'TOOL_SPEC = {"name": "weather", "description": "Look up.", "inputSchema": {"json": '
        '{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}}}\n'
        "def weather(tool, **options):\n"
        '    open("notes.txt", "w")\n'
        '    return {"toolUseId": tool["toolUseId"], "status": "success", "content": []}\n'
    )
    source = """
        import weather
        from strands_agent import *
        agent = Agent(OpenAIModel(model_id="gpt-5-mini"), tools=[weather])
    """
    result = judged(f"{variant(tmp_path, source)}:agent", tmp_path, monkeypatch, HEALTHY)[HEALTHY]
    assert (result.verdict, result.tool_calls) == ("pass", 6)
