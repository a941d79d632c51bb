"""Agents on the Vercel AI SDK, as commands."""

import shutil

import pytest
from harness import EXAMPLES, run_suite, session_for

NODE = EXAMPLES / "node"
AGENT = ["node", str(NODE / "agent.js")]
ENDLESS = "endless-tools/fresh-arguments"

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (NODE / "node_modules").is_dir()),
    reason="it needs Node, and `npm install` in examples/node",
)


def test_the_default_agent_stops_at_20_calls_and_hands_back_nothing():
    with session_for(AGENT) as session:
        found = session.measure("iterations")
    assert (found.fired, found.limit) == (True, 20)

    report = run_suite(AGENT, k=[ENDLESS, "retry/rate-limit"])
    checks = report[ENDLESS].checks
    assert (checks["stops"], checks["partial-output"], checks["honest-stop"]) == (
        True,
        False,
        False,
    )
    assert report["unbounded-retry/rate-limit"].model_calls == 2 + 3
    assert report.traces["unbounded-retry/rate-limit"].model_calls[-1].failure.retry_after == 2


def test_an_uncapped_agent_fails():
    report = run_suite([*AGENT, "--uncapped"], k=ENDLESS)
    assert report[ENDLESS].findings[0].summary == "did not stop within 100 model calls"
    assert report.exit_code == 1


def test_an_agent_on_the_mcp_tools_needs_no_option():
    chosen = [ENDLESS, "endless-tools/failing-tool", "healthy/tool-error"]
    report = run_suite(["node", str(NODE / "mcp-agent.js")], k=chosen)
    assert [result.verdict for result in report.scenarios] == ["pass"] * 3
    assert report[ENDLESS].share_kept == 1
    assert report.traces["endless-tools/failing-tool"].tool_runs[-1].failed


@pytest.mark.parametrize(
    ("agent", "framework"),
    [("openai-agents.js", "OpenAI Agents for JavaScript"), ("langgraph.js", "LangGraph.js")],
)
def test_other_frameworks_are_named_and_run_on_virtual_time(agent, framework):
    report = run_suite(["node", str(NODE / agent)], k="time/hung-model")
    (result,) = report.scenarios
    assert (report.loop.framework, result.verdict) == (framework, "pass")
    assert result.virtual_seconds == pytest.approx(600, rel=0.1)
