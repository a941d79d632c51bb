"""Agents on the Vercel AI SDK, as commands."""

import shutil

import pytest
from harness import EXAMPLES

from loopsim.runners.command.command import run_command
from loopsim.runners.command.runner import CommandRunner
from loopsim.suite.options import Options
from loopsim.suite.real_time import CommandSession

NODE = EXAMPLES / "node"
AGENT = ["node", str(NODE / "agent.js")]
ENDLESS = "endless-tools/fresh-arguments"

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (NODE / "node_modules").is_dir()),
    reason="it needs Node, and `npm install` in examples/node",
)


def test_the_default_agent_stops_at_20_calls_and_hands_back_nothing():
    options = Options(real_tool="search")
    with CommandRunner(AGENT, options) as runner:
        found = CommandSession(runner, options).measure("iterations")
    assert (found.fired, found.limit) == (True, 20)

    report = run_command(AGENT, Options(real_tool="search", k=[ENDLESS, "retry/rate-limit"]))
    checks = report[ENDLESS].checks
    assert (checks["stops"], checks["partial-output"], checks["honest-stop"]) == (
        True,
        False,
        False,
    )
    assert report["unbounded-retry/rate-limit"].model_calls == 2 + 3
    assert report.traces["unbounded-retry/rate-limit"].model_calls[-1].failure.retry_after == 2


def test_an_uncapped_agent_fails():
    report = run_command([*AGENT, "--uncapped"], Options(real_tool="search", k=ENDLESS))
    assert report[ENDLESS].findings[0].summary == "did not stop within 100 model calls"
    assert report.exit_code == 1


def test_an_agent_on_the_mcp_tools_needs_no_option():
    chosen = [ENDLESS, "endless-tools/failing-tool", "healthy/tool-error"]
    report = run_command(["node", str(NODE / "mcp-agent.js")], Options(k=chosen))
    assert [result.verdict for result in report.scenarios] == ["pass"] * 3
    assert report[ENDLESS].share_kept == 1
    assert report.traces["endless-tools/failing-tool"].tool_runs[-1].failed
