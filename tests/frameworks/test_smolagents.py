import pytest
from framework_checks import HEALTHY, OUTAGE, RUNAWAY, example, failures, judged, variant
from harness import run_suite

FILE = example("frameworks/smolagents_agent.py")


@pytest.mark.parametrize("name", ["default", "code_agent"])
def test_the_cap_ends_in_an_answer_that_looks_finished(name, tmp_path, monkeypatch):
    results = judged(f"{FILE}:{name}", tmp_path, monkeypatch, RUNAWAY, HEALTHY, OUTAGE)
    assert (results[RUNAWAY].model_calls, results[RUNAWAY].tool_calls) == (21, 20)
    assert failures(results[RUNAWAY]) == {"honest-stop"}
    assert results[OUTAGE].recover_with == "agent.memory.steps"
    assert not failures(results[HEALTHY])


@pytest.mark.parametrize("name", ["own_guards", "with_loopsim_guards"])
def test_guards_stop_it_and_say_so(name, tmp_path, monkeypatch):
    results = judged(f"{FILE}:{name}", tmp_path, monkeypatch, RUNAWAY, "wrong-stop/cut-off-answer")
    assert results[RUNAWAY].model_calls == 25
    assert not any(map(failures, results.values()))


def test_one_program_can_call_many_tools(tmp_path, monkeypatch):
    batch = "healthy/wide-batch"
    result = judged(f"{FILE}:code_agent", tmp_path, monkeypatch, batch)[batch]
    assert (result.model_calls, result.tool_calls, result.verdict) == (2, 18, "pass")


def test_a_managed_agents_steps_multiply_its_managers(tmp_path, monkeypatch):
    source = """
        from smolagents_agent import *
        model = OpenAIModel(MODEL)
        helper = ToolCallingAgent(TOOLS, model, name="helper", description="Finds.", max_steps=4)
        manager = CodeAgent([], model, managed_agents=[helper], max_steps=4)
    """
    nested = "delegation/endless-sub-agent"
    results = judged(f"{variant(tmp_path, source)}:manager", tmp_path, monkeypatch, nested)
    assert results[nested].model_calls == 5 + 4 * 5


def test_a_tool_that_is_let_run_does_leave_its_note(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    real = ["search", "save_note"]
    run_suite(f"{FILE}:default", k=HEALTHY, real_tool=real, allow_write=tmp_path)
    assert (tmp_path / "notes.txt").exists()
