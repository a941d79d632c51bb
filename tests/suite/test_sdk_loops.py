"""Unmodified loops on real SDKs and frameworks get the right verdicts."""

import pytest
from harness import ROOT, measure_guards, run_suite, write_agent

LOOPS = f"{ROOT}/tests/agents/sdk_loops.py"
ASSERTED = [
    *("fresh-arguments", "time/hung-tool", "bloated-results", "same-call", "server-error"),
    *("refusal", "paging", "paced-poll", "no-stop-word"),
]


@pytest.mark.parametrize("name", ["sync", "asynchronous", "streaming", "claude"])
def test_a_capped_loop_has_that_guard_and_no_other(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The whole suite is played on one loop. On the others, only what is asserted below.
    chosen = [] if name == "streaming" else ASSERTED
    report = run_suite(f"{LOOPS}:{name}", allow_write=tmp_path, k=chosen)
    assert not list(tmp_path.iterdir()), "the tool ran for real"
    found = [(guard.fired, guard.limit) for guard in report.guards.values()]
    assert found == ([] if chosen else [(True, 20), *[(False, None)] * 3])
    assert (report.exit_code, report.counts["error"]) == (1, 0)

    capped = report["endless-tools/fresh-arguments"]
    assert (capped.verdict, capped.model_calls, capped.tool_calls) == ("pass", 20, 20)
    assert {"partial-output", "honest-stop"} <= capped.checks.keys()
    for runaway in ("time/hung-tool", "tokens/bloated-results", "stuck-repetition/same-call"):
        assert report[runaway].checks["stops"] is False
    outage = report["unbounded-retry/server-error"]
    assert (outage.checks["stops"], outage.model_calls) == (True, 2 + 3)
    assert outage.checks["partial-output"] is (name == "streaming"), "only it yields as it goes"
    assert report["wrong-stop/refusal"].checks["honest-stop"] is False
    assert report["healthy/paging"].verdict == report["healthy/paced-poll"].verdict == "pass"
    assert report["agent-chatter/no-stop-word"].verdict == "skip"


def test_one_seed_gives_the_same_bytes_at_any_parallelism():
    target = f"{ROOT}/examples/patterns/graph.py:Guarded"
    assert run_suite(target, jobs=1).to_json() == run_suite(target, jobs=5).to_json()


def test_a_fresh_interpreter_for_each_run_gives_the_same_bytes(monkeypatch):
    target, chosen = f"{ROOT}/examples/patterns/tool_loop.py:Unguarded", ["hung-tool", "paging"]
    forked = run_suite(target, k=chosen).to_json()
    monkeypatch.setenv("LOOPSIM_SPAWN", "1")
    assert run_suite(target, k=chosen).to_json() == forked


FRAMEWORKS = {
    "openai's module-level client": (
        1,
        """
        import openai
        def run(task): return openai.responses.create(model="m", input=task).output_text
        """,
    ),
    "create_agent": (
        None,
        """
        from langchain.agents import create_agent
        agent = create_agent("openai:gpt-4o", [weather])
        def run(task): return agent.invoke({"messages": [("user", task)]})
        """,
    ),
    "openai-agents": (
        10,
        """
        from agents import Agent, Runner, function_tool
        agent = Agent(name="Forecaster", tools=[function_tool(weather)])
        def run(task): return Runner.run_sync(agent, task).final_output
        """,
    ),
    "pydantic-ai": (
        50,
        """
        from pydantic_ai import Agent
        agent = Agent("openai:gpt-4o", tools=[weather])
        async def run(task): return (await agent.run(task)).output
        """,
    ),
}


@pytest.mark.parametrize(("cap", "source"), FRAMEWORKS.values(), ids=FRAMEWORKS)
def test_a_frameworks_default_cap_is_found(tmp_path, cap, source):
    tool = '''
        def weather(city: str) -> str:
            """Get the weather."""
            raise SystemExit
    '''
    agent = write_agent(tmp_path, tool + source)
    found = measure_guards(f"{agent}:run", require="iterations")["iterations"]
    assert (found.fired, found.limit) == (cap is not None, cap)
