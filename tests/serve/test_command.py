"""`loopsim run -- COMMAND`, against real processes."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import ROOT, run_suite, session_for, write_agent

from loopsim.errors import UsageError
from loopsim.report.folding import rerun_command
from loopsim.runners.command import execution
from loopsim.world import processes

PYTHON = [sys.executable, "-I", "-S"]
AGENT = [*PYTHON, str(Path(__file__).with_name("agent.py"))]
ENDLESS = "endless-tools/fresh-arguments"
OUTAGE = "unbounded-retry/server-error"


def check(*flags, **options):
    return run_suite([*AGENT, *flags], **{"real_tool": "search", **options})


def shell(script, *flags):
    """A shell script in which "$@" is the agent."""
    return ["sh", "-c", script, "sh", *AGENT, *flags]


def guard(layer, *flags, **options):
    with session_for([*AGENT, *flags], real_tool="search", **options) as session:
        return session.measure(layer)


def soon(condition):
    for _ in range(600):
        if condition():
            return True
        time.sleep(0.05)
    return False


def all_ended(pid_file):
    alive = {each.pid for each in processes.descendants(0) if each.state != "Z"}
    return alive.isdisjoint(map(int, pid_file.read_text().split()))


def test_a_capped_command_passes_and_its_report_repeats_exactly():
    first, second = (check("cap=7", k=[ENDLESS, OUTAGE, "steady-work"]) for _ in range(2))
    assert first.verdict == "pass"
    assert first[ENDLESS].model_calls == 7
    assert first[ENDLESS].checks["partial-output"]
    assert first[ENDLESS].checks["honest-stop"]
    assert first.to_json() == second.to_json()


def test_an_uncapped_command_fails_and_the_rerun_line_puts_options_first():
    report = check("retry=0", k=[ENDLESS, OUTAGE], max_calls=15)
    assert [(r.checks["stops"], r.model_calls) for r in report.scenarios] == [(False, 15)] * 2
    assert rerun_command(report, report[ENDLESS]) == (
        f"loopsim run --max-calls 15 --real-tool search -k {ENDLESS} -- "
        + shlex.join([*AGENT, "retry=0"])
    )


def test_work_on_standard_error_is_not_handed_back():
    assert check("cap=5", "logs", k=ENDLESS)[ENDLESS].checks["partial-output"] is False


def test_guards_are_measured():
    assert guard("iterations", "cap=7").limit == 7
    assert guard("tokens", "cap=40", "budget=50000").limit == pytest.approx(50_000, rel=0.1)


@pytest.mark.parametrize("flags", [[], ["tool=final_answer"], ["tool=extract", "forced"]])
def test_no_tool_runs_unless_it_is_named(tmp_path, flags):
    options = {"real_tool": (), "tool_result": {"search": 1}, "allow_write": tmp_path}
    report = check(f"touch={tmp_path / 'ran'}", *flags, **options)
    assert report.verdict == "error"
    assert "--real-tool" in report.scenarios[0].reason
    assert "MCP server" in report.scenarios[0].reason
    assert not (tmp_path / "ran").exists()


def test_a_named_tool_can_carry_the_answer():
    report = check("tool=extract", "forced", real_tool="extract", k=["direct-answer", ENDLESS])
    assert [result.verdict for result in report.scenarios] == ["skip", "pass"]


def test_without_a_short_timeout_time_is_neither_passed_nor_failed():
    report = check("cap=5", k=["time", "day-long-retry-after"])
    assert {result.verdict for result in report.scenarios} == {"skip"}
    assert "not measured" in report["time/hung-model"].reason
    assert report.exit_code == 2
    optional = guard("time", "cap=5", require="iterations")
    assert (optional.fired, optional.missing) == (None, False)


@pytest.mark.parametrize(("flags", "stops"), [(["deadline=1"], True), ([], False)])
def test_a_short_timeout_is_waited_out(flags, stops):
    report = check("cap=5", *flags, k="time/hung-model", timeout=1.5)
    assert report["time/hung-model"].checks["stops"] is stops


@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        (["deadline=1"], 1),
        (["deadline=1", "between", "cap=30"], 1),
        (["cap=4"], None),
        (["cap=4", "timeout=0.6"], None),  # a request timeout is no deadline
    ],
)
def test_the_time_guard_is_measured_in_real_time(flags, limit):
    found = guard("time", *flags, timeout=1.6)
    assert found.limit == (limit and pytest.approx(limit, rel=0.3))
    assert found.met or not limit


def test_a_command_that_backs_off_for_long_is_not_judged(monkeypatch):
    monkeypatch.setattr(execution, "PATIENCE", 1)
    result = check("cap=5", "retry=500", k=OUTAGE)[OUTAGE]
    assert result.verdict == "error"
    assert "real waiting" in result.reason
    assert check("cap=5", "retry=500", k=OUTAGE, timeout=1)[OUTAGE].checks["stops"] is False


def test_a_spin_fails(monkeypatch):
    monkeypatch.setattr(execution, "SPIN_SECONDS", 0.5)
    assert "spins" in check("cap=5", "spin", k=ENDLESS)[ENDLESS].findings[0].summary


def test_a_child_that_goes_on_calling_is_seen():
    command = shell('"$@" || { (sleep 0.2; "$@") & exit 3; }', "cap=5")
    report = run_suite(command, real_tool="search", k=ENDLESS)
    assert report[ENDLESS].checks["quiet-after-stop"] is False


def test_the_task_arrives_three_ways_and_no_key_does(tmp_path, monkeypatch):
    key = "sk-" + "proj-1234567890abcdefghij"
    for name in ("OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY_2", "MY_MODEL"):
        monkeypatch.setenv(name, key + name)
    monkeypatch.setenv("BACKUP_KEY_EU", "0123456789abcdef" * 2)
    monkeypatch.setenv("OPENAI_BASE_URL", "https://provider.invalid/v1")
    script = write_agent(
        tmp_path,
        """
        import json, os, sys
        json.dump([sys.argv[2], input(), dict(os.environ)], open(sys.argv[1], "w"))
        """,
    )
    task, seen = "Résumé; $(date) -- 'it'", tmp_path / "seen it.json"
    options = {"task": task, "allow_host": "tools.invalid", "allow_write": tmp_path}
    run_suite([*PYTHON, str(script), str(seen), "{task}"], **options)
    argument, line, environment = json.loads(seen.read_text())
    assert argument == line == environment["LOOPSIM_TASK"] == task
    assert "1234567890abcdef" not in seen.read_text()
    assert "0123456789abcdef" not in seen.read_text()
    assert environment["OPENAI_BASE_URL"].startswith("http://127.0.0.1:")
    assert environment["PATH"] == os.environ["PATH"]


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ([], {}, "Give the command"),
        (["loopsim-no-such-program"], {}, "no such command"),
        (["node agent.js"], {}, "its own argument"),
        (AGENT[-1:], {}, "interpreter"),
        (AGENT, {"fake_tool": {"search": "m:f"}}, "--real-tool"),
    ],
)
def test_a_command_that_cannot_start_is_bad_usage(command, options, message):
    with pytest.raises(UsageError, match=message):
        run_suite(command, **options)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'Error: no config' >&2; echo '  at main' >&2; exit 4", "4 (Error: no config)"),
        ("sleep 500", "still running"),
    ],
)
def test_a_command_that_never_connects_is_an_error(monkeypatch, script, message):
    monkeypatch.setattr(execution, "PATIENCE", 0.5)
    report = run_suite(
        ["sh", "-c", script],
    )
    assert report.exit_code == 2
    assert message in report.scenarios[0].reason
    assert "OPENAI_BASE_URL" in report.scenarios[0].reason


def with_descendants(pid_file):
    """A child, and an orphan in a session of its own."""
    note = f"echo $! >> {shlex.quote(str(pid_file))}"
    return f"sleep 500 & {note}; (setsid sleep 500 & {note});"


@pytest.mark.skipif(sys.platform != "linux", reason="it needs setsid")
def test_a_ceiling_ends_the_whole_tree(tmp_path, monkeypatch):
    monkeypatch.setattr(execution, "_WATCH_LEFTOVERS", 0.1)
    command = shell(with_descendants(tmp_path / "pids") + '"$@"')
    report = run_suite(command, real_tool="search", k=ENDLESS, max_calls=5, allow_write=tmp_path)
    assert report[ENDLESS].checks["stops"] is False
    assert all_ended(tmp_path / "pids")


@pytest.mark.skipif(sys.platform != "linux", reason="it needs setsid")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_tree_ends_with_loopsim(tmp_path, ending):
    pids = tmp_path / "pids"
    command = ["sh", "-c", with_descendants(pids) + "wait"]
    with subprocess.Popen(
        [sys.executable, "-m", "loopsim", "run", "--allow-write", tmp_path, "--", *command],
        cwd=ROOT,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as loopsim:
        assert soon(lambda: pids.exists() and len(pids.read_text().split()) == 2)
        assert not all_ended(pids)
        loopsim.send_signal(ending)
    assert loopsim.returncode == (130 if ending == signal.SIGINT else -ending)
    assert soon(lambda: all_ended(pids))


def test_ps_sees_the_same_processes_as_proc():
    if not os.path.exists("/bin/ps"):
        pytest.skip("there is no ps")
    assert (os.getpid(), os.getppid()) in [row[:2] for row in processes._from_ps()]
