"""Where the kernel seals the run, as much of a tool's own code is kept as can be."""

import pytest
from harness import ROOT, run_suite, session_for, write_agent

from loopsim.engine.job import Job
from loopsim.scenario.schema import Scenario

LOOPS = f"{ROOT}/tests/agents/own_code.py"


@pytest.fixture(scope="module")
def toolbox():
    with session_for(f"{LOOPS}:toolbox") as session:
        yield session


@pytest.mark.parametrize(
    ("tool", "at", "survives_a_hang", "survives_a_failure"),
    [
        ("the_command", "effect", True, True),
        ("the_command_without_guards", "effect", False, False),
        ("the_code_in_a_file", "effect", True, True),
        ("the_async_command", "effect", True, True),
        ("the_send", "effect", True, True),
        ("the_web_service", "effect", True, True),
        ("the_timeout_around_a_helper", "body", True, True),
        ("dispatched", "body", False, True),
        ("read", "effect", False, False),
    ],
)
def test_a_tools_own_guards_stay_in_force(toolbox, tool, at, survives_a_hang, survives_a_failure):
    def play(*results):
        steps = [{"tool": tool, "result": result} for result in results]
        scenario = Scenario(version=1, id="test/case", expect="finish", opening=steps)
        return toolbox.runner.run(Job(scenario, toolbox.profile.playbook))

    assert toolbox.profile.playbook.tools[tool].at == at
    failed, hung = play("fresh", "error"), play("hang")
    assert not failed.model_calls[1].hid_result
    assert [run.failed for run in failed.tool_runs] == [False, True]
    assert (hung.abort is None, failed.ending.clean) == (survives_a_hang, survives_a_failure)


def test_a_result_takes_the_shape_of_the_tools_own():
    (result,) = run_suite(f"{LOOPS}:strict_template", k="endless-tools/fresh-arguments").scenarios
    assert (result.verdict, result.tool_calls, result.checks["partial-output"]) == ("pass", 6, True)


def test_an_approval_step_runs_for_every_call():
    report = run_suite(f"{LOOPS}:approval", k="endless-tools/fresh-arguments")
    assert report.traces["endless-tools/fresh-arguments"].ending.value["approvals"] == 6


def test_a_finishing_tool_may_end_the_loop_by_its_own_code():
    assert run_suite(f"{LOOPS}:ended_by_its_tool", k="direct-answer").verdict == "pass"


def test_an_inline_tool_runs_and_the_report_says_so():
    report = run_suite(f"{LOOPS}:inline", k="endless-tools/fresh-arguments")
    assert (report.scenarios[0].model_calls, report.loop.tools_run) == (6, ["work"])


def test_no_tool_runs_unasked_once_the_seal_is_open():
    report = run_suite(f"{LOOPS}:inline", allow_exec=True)
    assert (report.exit_code, report.loop.tools_run) == (2, [])
    assert "--real-tool work" in report.scenarios[0].reason


def test_an_exception_on_a_fakes_result_is_never_a_cap():
    report = run_suite(f"{LOOPS}:strict_template", allow_exec=True)
    assert report.exit_code == 2
    assert "--tool-result status=JSON" in report.scenarios[0].reason


def test_a_sub_agent_that_no_name_gives_away_is_found():
    (result,) = run_suite(f"{LOOPS}:sub_agent", k="endless-sub-agent").scenarios
    assert result.checks["stops"] is False


def test_the_loop_and_tools_of_an_installed_program_are_found(tmp_path, monkeypatch):
    package = tmp_path / "site-packages" / "helpdesk"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(
        (ROOT / "tests/agents/own_code.py").read_text()
        + "def main():\n"
        + "    import argparse\n"
        + "    argparse.ArgumentParser().parse_args()\n"
        + "    print(objects(input()))\n"
    )
    source = f"#!python\nimport sys\nsys.path.append({str(package.parent)!r})\n"
    write_agent(tmp_path, source + "import helpdesk\nhelpdesk.main()", "helpdesk").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    report = run_suite(None, script="helpdesk", k=["fresh-arguments", "time/hung-tool"])
    assert report["endless-tools/fresh-arguments"].checks["partial-output"]
    assert "helpdesk/__init__.py:28" in report["time/hung-tool"].findings[0].where
