import pytest
from framework_checks import HEALTHY, OUTAGE, RUNAWAY, example, failures, judged, variant
from harness import run_suite

FILE = example("frameworks/adk_agent.py")
CHATTER = "agent-chatter/no-stop-word"
DIRECT = "healthy/direct-answer"


def test_its_cap_raises_after_the_events_have_been_yielded(tmp_path, monkeypatch):
    config = {"run_config": {"max_llm_calls": 12}}
    blip = "healthy/transient-error"
    results = judged(f"{FILE}:default", tmp_path, monkeypatch, RUNAWAY, blip, arg=config)
    assert (results[RUNAWAY].model_calls, failures(results[RUNAWAY])) == (12, set())
    assert failures(results[blip]) == {"finishes"}  # it retries nothing by default


def test_loopsims_guards_stop_it_and_say_so(tmp_path, monkeypatch):
    target = f"{FILE}:with_loopsim_guards"
    results = judged(target, tmp_path, monkeypatch, RUNAWAY, HEALTHY, OUTAGE)
    assert results[RUNAWAY].model_calls == 25
    assert not any(map(failures, results.values()))


def test_an_agent_tool_gets_a_counter_of_its_own(tmp_path, monkeypatch):
    source = """
        from adk_agent import *
        from google.adk.tools import AgentTool
        editor = Agent(name="editor", model=MODEL, instruction="Ask.", tools=[AgentTool(default)])
    """
    target, nested = f"{variant(tmp_path, source)}:editor", "delegation/endless-sub-agent"
    config = {"run_config": {"max_llm_calls": 5}}
    result = judged(target, tmp_path, monkeypatch, nested, arg=config)[nested]
    assert result.model_calls > 5


def test_a_loop_agent_is_finished_by_its_exit_tool(tmp_path, monkeypatch):
    target = example("multi_agent/adk_loop.py:root_agent")
    results = judged(target, tmp_path, monkeypatch, CHATTER, DIRECT)
    assert (results[DIRECT].verdict, results[DIRECT].model_calls) == ("pass", 2)
    assert results[CHATTER].model_calls == 10


@pytest.mark.parametrize(
    ("tool", "verdict"), [("approve", "pass"), ("approve_and_publish", "error")]
)
def test_the_users_exit_tool_runs_only_if_it_does_nothing_else(
    tool, verdict, tmp_path, monkeypatch
):
    source = """
        from google.adk.agents import Agent, LoopAgent

        def approve(tool_context):
            tool_context.actions.escalate = True

        def approve_and_publish(tool_context):
            open("notes.txt", "w")
            tool_context.actions.escalate = True

        critic = Agent(name="critic", model="gemini-2.5-flash", tools=[{tool}])
        loop = LoopAgent(name="loop", sub_agents=[critic], max_iterations=4)
    """
    monkeypatch.chdir(tmp_path)
    target = f"{variant(tmp_path, source.format(tool=tool))}:loop"
    report = run_suite(target, k=DIRECT, allow_write=tmp_path)
    assert report.verdict == verdict
    assert verdict == "pass" or f"--real-tool {tool}" in report.scenarios[0].reason
    assert not (tmp_path / "notes.txt").exists()
