import json
import shlex
from pathlib import Path

import pytest
from in_process import cli

from loopsim import UsageError
from loopsim.config import Project

TWO = """
[tool.loopsim]
require = "iterations,time"
max-calls = 50
allow-write = "cache"
arg = { says = "hält", cap = 6 }
tool-result = { search = [1] }
baseline = "ci/baseline.json"

[tool.loopsim.targets]
plain = "agent.py:run"
tuned = { target = "app.agents:run", max-calls = 20, continue = "more", arg = { cap = 3 } }
web = { command = ["node", "agent.js"], j = 1 }
"""


def plans(project, text, *targets, **given):
    (project / "pyproject.toml").write_text(text, encoding="utf-8")
    return Project.find(Path.cwd()).plans(targets, given)


def test_a_target_overrides_the_shared_keys_and_a_flag_overrides_both(project):
    plain, tuned, web = plans(project, TWO)
    assert (plain.options.max_calls, tuned.options.max_calls) == (50, 20)
    assert tuned.options.arg == {"says": "hält", "cap": 3}
    assert tuned.options.continue_ == "more"
    assert (web.target, web.options.jobs) == (["node", "agent.js"], 1)
    assert web.options.require == ("iterations", "time")

    (tuned,) = plans(project, TWO, "tuned", max_calls=100, real_tool=["search"], arg={"cap": 1})
    assert tuned.options.max_calls == 100
    assert tuned.options.arg == {"says": "hält", "cap": 1}
    assert (tuned.options.real_tool, tuned.options.tool_result) == (("search",), {})


def test_a_rerun_repeats_a_flag_that_restores_the_default(project):
    (plan,) = plans(project, TWO, "other.py:run", max_calls=100)
    assert shlex.split(plan.rerun()) == ["loopsim", "run", "other.py:run", "--max-calls", "100"]


def test_paths_start_at_the_file_and_flags_at_the_working_directory(project, monkeypatch):
    (project / "sub").mkdir()
    monkeypatch.chdir(project / "sub")
    (plan,) = plans(project, TWO, "../agent.py:run", html=Path("out.html"))
    assert (plan.name, plan.folder) == ("plain", project)
    assert plan.options.allow_write == (project / "cache",)
    assert plan.options.baseline == project / "ci/baseline.json"
    assert plan.files == {"html": project / "sub/out.html"}


def test_a_file_saved_on_windows_reads_the_same(project):
    assert plans(project, "\ufeff" + TWO.replace("\n", "\r\n")) == plans(project, TWO)


def test_settings_above_the_repository_are_not_picked_up(project):
    (project.parent / "pyproject.toml").write_text("[tool.loopsim]\nallow-exec = true")
    (plan,) = plans(project, "[tool.other\n", "agent.py:run")
    assert not plan.options.allow_exec


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_calls = 5", "[tool.loopsim]: unknown key 'max_calls'. Did you mean 'max-calls'?"),
        ("targets.a = {target = 'a.py', timout = 5}", "targets.a]: unknown key 'timout'. Did"),
        ("zzz = 1", "The keys are: task, arg, "),
        ("max-calls = '5'", "max-calls should be an integer, not '5'."),
        ("allow-exec = 'false'", "allow-exec should be a boolean, not 'false'."),
        ("real-tool = 3", "real-tool should be a list, not 3."),
        ("arg = ['cap=3']", "arg should be a table, not ['cap=3']."),
        ("max-calls = 0", "[tool.loopsim]: max-calls must be more than 0"),
        ("require = 'tmie'", "there is no layer 'tmie'. Did you mean 'time'?"),
        ("command = 'node agent.js'", "command should be a list"),
        ("targets.a = {seed = 1}", "targets.a]: give either target"),
        ("targets.a = {target = 'a.py', command = ['a']}", "give either target"),
        ("targets.a = 3", "targets.a] must be a table."),
        ("target = 'a.py'\ntargets.b = 'b.py'", "move 'target' there"),
        ("seed = ", "is not valid TOML"),
        ("", "There is nothing to run."),
    ],
)
def test_bad_settings_are_named(project, text, message):
    with pytest.raises(UsageError) as error:
        plans(project, f"[tool.loopsim]\n{text}\n")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tunde"], "has no 'tunde'. Did you mean 'tuned'?"),
        (["--"], "no command after"),
        (["plain", "--", "node"], "not both"),
        (["plain", "--html", "ci/baseline.json"], "--html would overwrite baseline.json"),
        (["plain"], "The baseline ci/baseline.json cannot be read"),
    ],
)
def test_bad_usage_exits_with_2(project, arguments, message):
    (project / "pyproject.toml").write_text(TWO, encoding="utf-8")
    done = cli("run", *arguments, cwd=project)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_bare_run_checks_every_target_even_if_one_cannot_start(project):
    (project / "sub").mkdir()
    (project / "pyproject.toml").write_text("""
        [tool.loopsim]
        k = "fresh-arguments"
        json = "out/all.json"
        [tool.loopsim.targets]
        absent = { command = ["no-such-program-here"] }
        good = { target = "agent:run", junit = "good.xml" }
        bad = { target = "agent.py:run", arg = { cap = 0 } }
    """)
    done = cli("run", cwd=project / "sub")
    saved = json.loads((project / "out/all.json").read_text())
    assert (done.returncode, saved["verdict"]) == (1, "fail")
    verdicts = {report["name"]: report["verdict"] for report in saved["targets"]}
    assert verdicts == {"absent": "error", "good": "pass", "bad": "fail"}
    assert "rerun: loopsim run bad -k endless-tools/fresh-arguments" in done.stdout
    assert "no-such-program-here" in done.stdout
    assert (project / "good.xml").read_text().count("<testsuite ") == 1
