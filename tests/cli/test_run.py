"""The command line, as a user meets it."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest
from harness import ROOT, write_agent
from in_process import cli

TOOL_LOOP = "examples/patterns/tool_loop.py"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def test_demo_shows_each_pattern_failing_and_passing(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    done = cli("demo")
    assert done.returncode == 0
    assert done.stdout.count("FAIL did not stop") == done.stdout.count("work kept") == 6


def test_list_and_show():
    assert "endless-tools/fresh-arguments" in cli("list").stdout
    shown = cli("show", "time/hung-tool").stdout
    assert "a tool never returns" in shown
    assert "result: hang" in shown
    assert "Did you mean 'time/hung-tool'?" in cli("show", "time/hung-tol").stderr


def test_a_failure_says_what_where_and_how_to_rerun(tmp_path):
    options = ["-k", "fresh-arguments", "-k", "parallel-calls", "--max-calls", 20, "--seed", 3]
    done = cli("run", f"{TOOL_LOOP}:Unguarded", *options, "-v", "--json", tmp_path / "r.json")
    assert done.returncode == 1
    assert "stops: did not stop within 20 model calls" in done.stdout
    assert "also: endless-tools/parallel-calls" in done.stdout
    line = int(done.stdout.partition(f"at: {TOOL_LOOP}:")[2].split()[0])
    assert "while" in (ROOT / TOOL_LOOP).read_text().splitlines()[line - 1]

    rerun = shlex.split(done.stdout.partition("rerun: ")[2].splitlines()[0])
    assert rerun[3:5] == ["--seed", "3"]
    again = cli(*rerun[1:])
    assert (again.returncode, "0 passed, 1 failed" in again.stdout) == (1, True)

    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["schema"], report["seed"], report["verdict"]) == (1, 3, "fail")
    assert (report["guards"], report["worst_case"]) == ({}, None)
    keys = {"id", "pattern", "verdict", "checks", "model_calls", "tool_calls", "tokens"}
    assert keys | {"virtual_seconds"} <= report["scenarios"][0].keys()


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("", ["agnet.py:run"], "No such file: agnet.py. Did you mean 'agent.py'?"),
        ("", ["nothing.here:run"], "No module named 'nothing.here'"),
        ("", ["what is this"], "TARGET is file.py:name"),
        ("def run(task): ...", ["agent.py:rnu"], "Did you mean 'run'?"),
        ("import missing_sdk", ["agent.py:run"], "agent.py:1: ModuleNotFoundError"),
        ("def run(:", ["agent.py:run"], "SyntaxError"),
        ("run = 3", ["agent.py:run"], "cannot start"),
        ("def run(task, pool): ...", ["agent.py:run"], "--arg pool=JSON"),
        ("def run(task, user): ...", ["agent.py:run", "--arg", "usr=1"], "Did you mean 'user'?"),
        ("def run(task): ...", ["agent.py:run", "--arg", "x"], "NAME=JSON"),
        ("def run(task): ...", ["agent.py:run", "--require", "tokns"], "Did you mean 'tokens'?"),
        ("def run(task): ...", ["agent.py:run", "--max-calls", "0"], "more than 0"),
        ("def run(task): ...", ["agent.py:run", "-k", "zzz"], "No scenario matches"),
        ("def run(task): ...", ["agent.py:run"], "never called a model"),
        ("def run(task): 1 / 0", ["agent.py:run"], "ZeroDivisionError at agent.py:1"),
        ("def run(task): raise OSError('\\x1b[2J[red]')", ["agent.py:run"], "\\x1b[2J[red]"),
        ("", ["agent.py:run", "--max-dollars", "1", "-k", "time"], "needs the whole catalogue"),
        ("import os; os.abort()", ["agent.py:run"], "died"),
        ("import time\nwhile True: time.sleep(60)", ["agent.py:run"], "never finished"),
        (
            "import httpx2; httpx2.post('https://a.invalid/v1/responses', json={})",
            ["agent.py:run"],
            "while it is being imported",
        ),
    ],
)
def test_bad_input_gets_a_short_message_and_exit_2(tmp_path, source, arguments, message):
    write_agent(tmp_path, source)
    done = cli("run", *arguments, cwd=tmp_path)
    said = done.stdout + done.stderr
    assert done.returncode == 2
    assert message in said
    assert "Traceback" not in said
    assert len(said.splitlines()) < 10
    assert [file.name for file in tmp_path.iterdir()] == ["agent.py"]


def test_a_report_that_cannot_be_written_is_refused_before_the_run(tmp_path):
    (tmp_path / "file").touch()
    done = cli("run", f"{TOOL_LOOP}:Unguarded", "--html", tmp_path / "file/r.html")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("loopsim: Cannot write")


def processes_under(scratch):
    found = subprocess.run(["pgrep", "-f", str(scratch)], capture_output=True, check=False)
    return found.stdout.split()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@linux_only
@pytest.mark.parametrize(
    ("how", "spawn"),
    [(signal.SIGTERM, ""), (signal.SIGKILL, ""), (signal.SIGINT, "1"), (signal.SIGKILL, "1")],
)
def test_a_signal_keeps_the_results_so_far_and_leaves_no_process(tmp_path, how, spawn):
    source = f"""
        from loopsim.messages import Message, ModelError, Request

        def run(task, model, tools):
            try:
                return model.complete(Request([Message("user", task)])).text
            except ModelError:
                open("{tmp_path}/spinning", "w").close()
                while True:
                    pass
    """
    write_agent(tmp_path, source)
    (scratch := tmp_path / "scratch").mkdir()
    arguments = ["run", "agent.py:run", "-j", "1", "--allow-write", tmp_path, "-k", "unbounded"]
    arguments += ["--json", "out.json"]
    process = subprocess.Popen(
        [sys.executable, "-m", "loopsim", *arguments],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch), "LOOPSIM_SPAWN": spawn},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_for((tmp_path / "spinning").exists)
    assert processes_under(scratch)
    process.send_signal(how)
    said, _ = process.communicate()
    wait_for(lambda: not processes_under(scratch))
    if how != signal.SIGKILL:
        assert (process.returncode, "Interrupted. So far: " in said) == (128 + how, True)
        assert json.loads((tmp_path / "out.json").read_text())["interrupted"]
        assert not list(scratch.iterdir())
