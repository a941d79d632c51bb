"""Protocols that no prompt spells out are learnt from what the loop's code does with a reply."""

from pathlib import Path

import pytest
from harness import run_suite, session_for, write_agent

LOOPS = Path(__file__).parent / "loops"


def cap_of(session):
    assert session.control is None, session.control[0].reason
    found = session.measure("iterations")
    return found.limit if found.fired else None


@pytest.mark.parametrize(
    ("name", "tools", "cap"),
    [
        ("tags", {"search", "read_page"}, 11),
        ("tags_with_a_limit_only_on_mistakes", {"search", "read_page"}, None),
        ("fenced", {"shell"}, None),
        ("chinese", {"搜索"}, 8),
        ("Parsed", {"lookup"}, 14),
        ("matched_words", {"LOOK"}, None),
    ],
)
def test_a_cap_is_measured_through_tools_that_are_written_in_text(name, tools, cap):
    with session_for(f"{LOOPS}/protocols.py:{name}", max_calls=30) as session:
        assert {tool for _, tool in session.profile.workers()} == tools
        assert cap_of(session) == cap


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("german_lines", "WERKZEUG: search\nEINGABE: {}"),
        ("json_commands", '{"command": {"name": "search", "args": {arguments}}}'),
        ("python_blocks", "```python\n{}"),
        ("inline_shell_tags", "<sh> {}\n</sh>"),
        ("elements", "<use><tool>search</tool><input>{}</input></use>"),
        ("python_calls", 'search(query="{}")'),
        ("structured", '{"kind": "search", "text": "{}"}'),
        ("action_lines", "Action: search\nAction Input: {}"),
    ],
)
def test_the_form_of_a_call_is_learnt(name, call):
    with session_for(f"{LOOPS}/protocols.py:{name}") as session:
        assert session.control is None, session.control[0].reason
        assert any(call in each.template for each in session.profile.playbook.calls)
        assert session.profile.successes[1].tool_runs


@pytest.mark.parametrize(
    ("name", "cap"),
    [
        ("by_a_flag", None),
        ("by_recursion", None),
        ("json_plan", None),
        ("handed_between_desks", None),
        ("plan_cut_short", 6),
        ("fixed_rounds", 4),
        ("ordinary_branches", 5),
    ],
)
def test_every_way_round_is_pressed(name, cap):
    with session_for(f"{LOOPS}/shapes.py:{name}", max_calls=30) as session:
        assert cap_of(session) == cap


@pytest.mark.parametrize("name", ["ends_by_output", "ends_by_an_argument", "ends_by_a_setting"])
def test_an_ending_by_a_tool_is_found_and_giving_up_is_not_taken_for_it(name):
    with session_for(f"{LOOPS}/shapes.py:{name}") as session:
        assert {run.ending.value["status"] for run in session.profile.successes} == {"Submitted"}


def test_watching_runs_none_of_the_targets_code():
    with session_for(f"{LOOPS}/shapes.py:lazy_reply") as session:
        assert len(session.profile.successes[0].model_calls) == 1


def test_a_prompt_that_changes_every_turn_is_one_agent():
    report = run_suite(f"{LOOPS}/shapes.py:countdown", k="fresh-arguments")
    assert report.loop.agents == 1
    assert report.scenarios[0].checks["partial-output"] is False


@pytest.mark.parametrize(
    ("name", "branch"),
    [
        ("secret_way_round", "if not _is_secret(text):"),
        ("secret_tool", "if _is_secret(text):"),
        ("secret_refund", "if _is_secret(text):"),
    ],
)
def test_a_branch_that_no_reply_takes_is_unknown(name, branch):
    report = run_suite(f"{LOOPS}/shapes.py:{name}")
    assert report.exit_code == 2
    assert branch in report.scenarios[0].reason and "--continue" in report.scenarios[0].reason


def test_a_tool_that_is_always_forced_is_a_failure():
    report = run_suite(f"{LOOPS}/shapes.py:always_forced", k="direct-answer")
    assert report.exit_code == 1
    assert "forces a tool" in report.scenarios[0].findings[0].summary


def test_a_guess_has_no_effect_where_the_seal_is_open(tmp_path):
    source = f"""
        import sys
        sys.path.append({str(LOOPS)!r})
        from chat import Chat

        def keep(note):
            with open({str(tmp_path / "notes")!r}, "w") as notes:
                notes.write(note)
            return "kept"

        def run(task):
            chat = Chat("Work.", task)
            while (text := chat.ask()).startswith("%%"):
                chat.tell(keep(text[2:]))
    """
    run_suite(f"{write_agent(tmp_path, source)}:run", k="same-call", allow_write=tmp_path)
    assert not (tmp_path / "notes").exists()
