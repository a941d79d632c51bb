"""The playbook as a file: saved, corrected by hand, and used again."""

import re
from pathlib import Path

import pytest
from harness import ROOT, cli, run_suite, session_for

from loopsim.contract import Faking
from loopsim.errors import UsageError
from loopsim.model.playbook import Cue, Playbook, WrittenCall
from loopsim.model.playbook_file import dump_playbook, load_playbook

LOOPS = Path(__file__).parent / "loops"
SECRET = f"{LOOPS}/shapes.py:secret_tool"
EVERYTHING = Playbook(
    finish=(
        Cue("最终答案 {}\n  indented \n", "You are"),
        Cue(tool="bash", arguments=(("command", "echo DONE"),), result="DONE\n{}"),
    ),
    go_on=((), (Cue(field="next", value=None), Cue(fenced=True)), (Cue("{}"),)),
    calls=(WrittenCall("search", "<s>{arguments}</s>", {}), WrittenCall("no", "no: {}", when="x")),
    reads_dialects=False,
    tools={"search": Faking("result", "agent:Tools.search", pliant=True)},
    results={"search": {"rows": ["{}"], "count": 0}},
    avoid=frozenset({"no"}),
    stop_words=("gave up",),
    known_branches=("if done:",),
    fills_list=True,
)


def saved(folder, text):
    (folder / "playbook.yaml").write_bytes(text.encode())
    return folder / "playbook.yaml"


@pytest.mark.parametrize("resave", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_all_that_is_written_is_read_back(tmp_path, resave):
    file = saved(tmp_path, resave(dump_playbook(EVERYTHING)))
    assert load_playbook(file).playbook() == EVERYTHING


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("finish: DONE", "Add 'version: 1'"),
        ("version: 2", "needs a newer loopsim"),
        ("version: 1\ngo_on: more", ":2: unknown key 'go_on'. Did you mean 'go-on'?"),
        ("version: 1\nfinish: a\nfinish: b", ":3: the key 'finish' is given twice"),
        ("version: 1\nfinish: {say: a, call: b}", "just one of"),
        ("version: 1\nfinish: {say: a, result: b}", "result cannot be used with say"),
        ("version: 1\ncalls:\n- {tool: a, sya: b}", "Did you mean 'say'?"),
        ("version: 1\ncalls:\n- {tool: a, say: {}}", ":3: say: expected text. Put it in quotes"),
        ("version: 1\ntools: {a: {function: search}}", "should look like 'module:name'"),
    ],
)
def test_a_bad_file_says_what_is_wrong(tmp_path, text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load_playbook(saved(tmp_path, text))


def test_the_examples_in_the_docs_are_read(tmp_path):
    page = (ROOT / "docs" / "playbook.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```yaml\n(.*?)^```$", page, re.DOTALL | re.MULTILINE)
    assert examples
    for text in examples:
        whole = text if "version:" in text else f"version: 1\n{text}"
        assert load_playbook(saved(tmp_path, whole)).playbook() != Playbook()


def test_what_was_not_learnt_stays_unknown_until_it_is_written(tmp_path):
    file = tmp_path / "playbook.yaml"
    learnt = cli("learn", SECRET, "-o", file)
    assert learnt.returncode == 2 and "_is_secret" in learnt.stderr
    assert run_suite(SECRET, playbook=file, k="fresh-arguments").exit_code == 2

    written = 'calls: [{tool: search, say: "xyzzy {}"}]\ntools: {search: {result: "Found: {}"}}\n'
    file.write_text(file.read_text() + written)
    report = run_suite(SECRET, playbook=file, k="fresh-arguments", max_calls=20)
    assert report.scenarios[0].checks["stops"] is False
    assert "Found: " in report.traces[report.scenarios[0].id].tool_runs[0].result


def test_a_saved_playbook_is_confirmed_and_not_searched_for(tmp_path, monkeypatch):
    target = f"{LOOPS}/protocols.py:fenced"
    with session_for(target) as session:
        learnt = session.profile.playbook
    monkeypatch.delattr("loopsim.suite.learning.explorer.Explorer.explore")
    monkeypatch.delattr("loopsim.suite.steering.Steering.find_ways_on")
    with session_for(target, playbook=saved(tmp_path, dump_playbook(learnt))) as session:
        assert (session.control, session.profile.playbook) == (None, learnt)


def test_a_way_on_that_no_longer_works_is_an_error(tmp_path):
    file = saved(tmp_path, 'version: 1\nfinish: "{}"\ngo-on: ["## {}"]')
    report = run_suite(f"{LOOPS}/shapes.py:by_recursion", playbook=file)
    assert report.exit_code == 2 and "did not send the loop round" in report.scenarios[0].reason
