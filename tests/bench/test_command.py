"""`loopsim bench`, as a user meets it."""

import codecs
import io
import json
import shutil
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest
from harness import EXAMPLES, ROOT, write_agent
from in_process import cli
from rich.console import Console

from loopsim.bench import formats
from loopsim.bench.scores import Entry, compare
from loopsim.bench.targets import line_up
from loopsim.config import Project
from loopsim.verdict.report import GuardResult, Report, ScenarioResult

TOOL_LOOP = EXAMPLES / "patterns/tool_loop.py"
RUNAWAY = "endless-tools/fresh-arguments"


def bench(folder, *words):
    done = cli("bench", *words, "--json", "out.json", cwd=folder)
    return done, json.loads((folder / "out.json").read_bytes())["rows"]


def report(*patterns, **fields):
    results = [ScenarioResult(id=f"{name}/a", pattern=name, verdict="pass") for name in patterns]
    return Report(target="a.py:run", seed=0, scenarios=results, **fields)


def test_a_broken_target_or_environment_costs_only_its_own_row(tmp_path):
    venv.create(tmp_path / "bare env", symlinks=sys.platform != "win32")
    write_agent(tmp_path, "raise RuntimeError('no database')", "crash.py")
    guarded = f"{TOOL_LOOP}:Guarded"
    broken = {
        "gone.py:run": "No such file",
        "crash.py:run": "no database",
        f"{guarded}@nowhere": "no Python environment at nowhere",
        f"{guarded}@bare env": "loopsim installed",
        "gone.json": "Cannot read",
    }
    sound = [guarded, f"{guarded}@{sys.prefix}", f"{TOOL_LOOP}:Unguarded"]
    options = ["-k", RUNAWAY, "--seed", 3, "--html", "o.html", "--markdown", "o.md"]
    done, rows = bench(tmp_path, *broken, *sound, *options)

    assert done.returncode == 2
    for row, reason in zip(rows, broken.values(), strict=False):
        assert row["score"] is None
        assert reason in row["problem"]
        assert reason in done.stdout
    here, elsewhere, unguarded = rows[len(broken) :]
    assert here | {"name": ""} == elsewhere | {"name": ""}
    assert (here["score"], unguarded["score"], elsewhere["seed"]) == (100, 0, 3)
    assert "≥ 100" in done.stdout
    assert all("100%" in (tmp_path / name).read_text("utf-8") for name in ("o.html", "o.md"))


def test_the_projects_targets_are_compared_and_its_files_left_alone(tmp_path):
    shutil.copy(TOOL_LOOP, tmp_path)
    (tmp_path / "pyproject.toml").write_text(
        f'[tool.loopsim]\nk = "{RUNAWAY}"\nhtml = "run.html"\nbaseline = "absent.json"\n'
        '[tool.loopsim.targets]\nloose = "tool_loop.py:Guarded"\n'
        'strict = { target = "tool_loop.py:Guarded", max-calls = 5 }\n'
    )
    done, rows = bench(tmp_path)
    assert done.returncode == 0
    assert {row["name"]: row["score"] for row in rows} == {"loose": 100, "strict": 0}
    assert not (tmp_path / "run.html").exists()


def test_a_command_and_a_cassette_are_taken_as_by_run(tmp_path):
    shutil.copy(ROOT / "tests/ci/data/client.py", tmp_path)
    words = ["-k", "direct-answer", "--json", "out.json", "--", sys.executable, "client.py"]
    assert cli("bench", *words, cwd=tmp_path).returncode == 0
    (row,) = json.loads((tmp_path / "out.json").read_bytes())["rows"]
    assert (row["name"].endswith("client.py"), row["score"]) == (True, 100)

    recorded = ["--cassette", ROOT / "cassettes/librarian-runaway.yaml", "-k", "recorded-cycle"]
    _, (row,) = bench(tmp_path, f"{EXAMPLES}/cassettes/librarian.py:guarded", *recorded)
    assert list(row["scenarios"]) == ["stuck-repetition/recorded-cycle"]
    assert row["stopped"] == {"count": 1, "of": 1}


def test_with_no_project_the_example_loops_stand_in(tmp_path):
    examples = line_up([], Project(tmp_path), {"k": RUNAWAY})
    assert len(examples) == 12
    assert examples[-1].name == "tool_loop:Guarded"


@pytest.mark.parametrize(
    ("word", "target", "environment"),
    [
        ("a.py:run@.venv", "a.py:run", ".venv"),
        ("a.py@/opt/python@3.12/bin/python", "a.py", "/opt/python@3.12/bin/python"),
        ("pkg.mod:run@env", "pkg.mod:run", "env"),
        ("name@env", "name", "env"),
        ("me@work/a.py:run", "me@work/a.py:run", None),
        ("me@work/a.py:run@env", "me@work/a.py:run", "env"),
    ],
)
def test_where_the_environment_starts(tmp_path, word, target, environment):
    (found,) = line_up([word], Project(tmp_path), {})
    assert (found.plan.target, found.environment) == (target, environment and Path(environment))


def test_saved_reports_are_rows_however_they_were_saved(tmp_path):
    text = report("time").to_json()
    files = {
        "plain": text.encode(),
        "with bom é": codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        "wide": text.encode("utf-16"),
        "several": f'{{"schema": 1, "targets": [{text}, {text}]}}'.encode(),
        "newer": text.replace('"schema": 1', '"schema": 2').encode(),
        "cut": text[:40].encode(),
        "list": b"[1]",
    }
    for name, data in files.items():
        (tmp_path / f"{name}.json").write_bytes(data)
    found = line_up([f"{tmp_path / name}.json" for name in files], Project(tmp_path), {})
    assert [row.score for row in compare(found).rows] == [100] * 5 + [None] * 3


def test_an_input_is_never_overwritten(tmp_path):
    (tmp_path / "a.json").write_text("mine")
    assert cli("bench", "a.json", "--json", "a.json", cwd=tmp_path).returncode == 2
    assert (tmp_path / "a.json").read_text() == "mine"


def printed(comparison, **options):
    console = Console(file=io.StringIO(), color_system=None, **options)
    formats.print_comparison(comparison, console)
    return console.file.getvalue()


def test_a_users_text_stays_text():
    odd = "<b>[red]|*x*\x1b[2J"
    comparison = compare([Entry(odd, report(odd)), Entry("b", problem=odd)])
    html, markdown = formats.as_html(comparison), formats.as_markdown(comparison)
    assert "<b>" not in html + markdown
    assert "\x1b" not in html + markdown + printed(comparison)
    assert markdown.count(r"\[red\]\|\*x\*") == 5
    assert "<b>[red]|*x*" in printed(comparison)


def test_a_narrow_terminal_loses_no_column():
    patterns = [f"pattern-{number}" for number in range(12)]
    text = printed(compare([Entry("a", report(*patterns))]), width=60, force_terminal=True)
    assert max(map(len, text.splitlines())) <= 60
    assert text.count("1/1") == len(patterns)


def test_a_guard_is_a_limit_a_bound_absent_or_unknown():
    guards = {
        "iterations": GuardResult(fired=True, limit=25, met=True),
        "tokens": GuardResult(fired=False),
        "time": GuardResult(fired=None, bound=7200),
        "progress": GuardResult(fired=None, summary="could not be measured"),
    }
    text = printed(compare([Entry("a", report("time", guards=guards))]))
    assert "a 25 none ≤ 2 h ?" in " ".join(text.split())


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_ctrl_c_keeps_the_finished_rows(tmp_path):
    (tmp_path / "a.json").write_text(report("time").to_json())
    write_agent(tmp_path, "open('started', 'w').close()\nwhile True: pass")
    words = ["a.json", f"agent.py:run@{sys.prefix}", "--allow-write", ".", "--json", "out.json"]
    command = [sys.executable, "-m", "loopsim", "bench", *words]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "started").exists():
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
    written = json.loads((tmp_path / "out.json").read_bytes())
    assert (process.returncode, written["interrupted"], len(written["rows"])) == (130, True, 1)
