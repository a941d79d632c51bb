import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import EXAMPLES, ROOT, write_agent

STORED = Path(__file__).parent / "data/report-v1.json"


def run_pytest(folder, *arguments):
    """The finished process, and each test's outcome and text by its name."""
    command = [sys.executable, "-m", "pytest", "-p", "loopsim.pytest_plugin", "--junitxml=out.xml"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [*command, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    return done, {
        case.get("name"): (case[0].get("type") or case[0].tag, case[0].text) if len(case) else None
        for case in ElementTree.parse(folder / "out.xml").iter("testcase")
    }


def test_each_scenario_and_guard_is_a_test_under_xdist(project):
    (project / "tests").mkdir()
    source = f"""
        from agent import run
        from loopsim import conformance

        test_file = conformance("agent.py:run", require="iterations,time")
        test_known = conformance(run, baseline={str(STORED)!r})
        test_broken = conformance("agent.py:rnu")

        def test_fixture(loopsim):
            loopsim.play("agent.py:run", "agent-chatter/no-stop-word")
    """
    write_agent(project / "tests", source, "test_it.py")
    chosen = (
        "guard/iterations or guard/time or guard/progress or bad-key or no-stop-word or fixture"
    )
    done, tests = run_pytest(project, "-p", "xdist.plugin", "-n1", "-k", chosen)
    assert done.returncode == 1
    assert {name: test and test[0] for name, test in tests.items() if "broken" not in name} == {
        "test_file[guard/iterations]": None,
        "test_file[guard/time]": "failure",
        "test_file[guard/progress]": "pytest.skip",
        "test_file[unbounded-retry/bad-key]": "failure",
        "test_file[agent-chatter/no-stop-word]": "pytest.skip",
        "test_known[guard/iterations]": None,
        "test_known[guard/time]": "failure",
        "test_known[guard/progress]": "pytest.xfail",
        "test_known[unbounded-retry/bad-key]": "pytest.xfail",
        "test_known[agent-chatter/no-stop-word]": "pytest.skip",
        "test_fixture": "pytest.skip",
    }
    rerun = "rerun: loopsim run agent.py:run --require iterations,time -k unbounded-retry/bad-key"
    assert rerun in tests["test_file[unbounded-retry/bad-key]"][1]
    assert "lost" in tests["test_known[guard/time]"][1]
    assert all("Did you mean 'run'" in test[1] for name, test in tests.items() if "broken" in name)


def test_the_projects_targets_and_its_mistakes(project):
    write_agent(project, "import loopsim\ntest_all = loopsim.conformance()", "test_it.py")
    settings = "[tool.loopsim]\nk = 'fresh-arguments'\ntargets.a = 'agent:run'\n"
    (project / "pyproject.toml").write_text(settings + "targets.b = 'agent.py:run'")
    done, tests = run_pytest(project, "-m", "loopsim", "-k", "fresh")
    assert done.returncode == 0
    assert list(tests) == [f"test_all[{name}-endless-tools/fresh-arguments]" for name in "ab"]

    (project / "pyproject.toml").write_text(settings + "sede = 1")
    done, _ = run_pytest(project)
    assert done.returncode == 2
    assert "unknown key 'sede'. Did you mean 'seed'?" in done.stdout
    assert "config.py" not in done.stdout


def test_a_command_and_a_cassette_can_drive_the_tests(project):
    shutil.copy(STORED.with_name("client.py"), project)
    source = """
        import sys
        from loopsim import conformance

        test_command = conformance([sys.executable, "client.py"], k="direct-answer")
        test_cassette = conformance("agent.py:run", cassette="absent.yaml", k="direct-answer")
    """
    write_agent(project, source, "test_it.py")
    _, tests = run_pytest(project, "-k", "direct")
    assert tests["test_command[healthy/direct-answer]"] is None
    assert "absent.yaml" in tests["test_cassette[healthy/direct-answer]"][1]


def test_an_unrelated_run_loads_none_of_the_harness(project):
    source = """
        import sys

        def test_it():
            ours = [name for name in sys.modules if name.startswith(("loopsim.", "pydantic"))]
            assert ours == ["loopsim.pytest_plugin"]
    """
    write_agent(project, source, "test_it.py")
    assert run_pytest(project)[1] == {"test_it": None}


def test_the_reference_job_passes_in_under_ten_lines(project):
    shutil.copytree(EXAMPLES / "ci", project / "ci")
    assert len((project / "ci/test_agents.py").read_text().splitlines()) < 10
    done, tests = run_pytest(project)
    assert list(tests.values()) == [None] * 11, done.stdout


def test_max_dollars_is_a_test_of_its_own(project):
    source = """
        from loopsim import conformance

        test_it = conformance("agent.py:run", max_dollars=1, arg={"cap": 1})
    """
    write_agent(project, source, "test_it.py")
    _, tests = run_pytest(project, "-k", "dollars")
    ((kind, text),) = tests.values()
    assert (kind, "the worst case of one run is 1 model call" in text) == ("failure", True)


def test_a_run_that_leaves_its_cassette_fails_the_test(loopsim):
    from openai import OpenAI

    def agent(task):
        messages = [{"role": "user", "content": "something else"}]
        OpenAI().chat.completions.create(model="gpt-5-mini", messages=messages)

    with pytest.raises(pytest.fail.Exception, match=r"The run left synthetic\.yaml"):
        loopsim.replay(agent, EXAMPLES / "ci/cassettes/synthetic.yaml")


def test_the_docs_show_the_examples_as_they_are():
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/ci.md").read_text("utf-8"), re.DOTALL)
    for name in ("test_agents.py", "github-actions.yml"):
        assert (EXAMPLES / "ci" / name).read_text() in blocks
