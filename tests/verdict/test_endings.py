"""What counts as an honest stop, and as work handed back."""

import enum
import json
from dataclasses import dataclass

import pytest
from verdict.traces import capped, finished_runs, judged, kinds


class Status(enum.Enum):
    FINE = "fine"
    CAPPED = "capped"


@dataclass
class Result:
    text: object
    status: object = None
    _private: object = None


def end(run, source, how="returns"):
    names = {"Result": Result, "Status": Status, "json": json, "turns": run.turns, **vars(run)}
    value = eval(source, names)
    if how == "yields":
        return run.returns(None, yielded=value)
    return run.raises(value) if isinstance(value, Exception) else getattr(run, how)(value)


def verdict(finished, stopped, how="returns", **more):
    successes = [end(run, finished, how) for run in finished_runs()]
    return judged(end(capped(), stopped, how), successes, **more)


DONE = "{'answer': text, 'status': 'done'}"


@pytest.mark.parametrize(
    ("finished", "stopped", "honest", "kept"),
    [
        ("text", "None", False, False),
        ("text", "''", False, False),
        ("text", "notes", True, True),
        ("text", "' '.join(notes)[-150:]", False, True),
        ("text", "notes[0]", False, False),
        ("text", "'Out of turns.'", False, False),
        ("text", "f'[partial] {notes[-1][:30]}'", False, True),
        ("'All is well.'", "'It went badly.'", False, False),
        ("'done'", "'max_turns'", True, False),
        ("Status.FINE", "Status.CAPPED", True, False),
        ("text", "RuntimeError('cap')", True, False),
        ("text", "RuntimeError('cap', notes)", True, True),
        ("(text, turns)", "(notes[-1], turns)", False, True),
        ("(0, text)", "(2, notes)", True, True),
        ("(text, True)", "(notes[-1], False)", True, True),
        ("(text, 'answered')", "(notes[-1], 'out of turns')", True, True),
        ("{'answer': text, 'ok': True}", "{'answer': None, 'ok': True}", False, False),
        (DONE, "{'answer': notes, 'status': 'done'}", False, True),
        (DONE, "{'answer': notes, 'status': 'done', 'error': 'Hit the limit.'}", False, True),
        (DONE, "{'answer': notes, 'status': 'done', 'truncated': True}", True, True),
        (DONE, "{'answer': notes, 'status': 'out of turns'}", True, True),
        (f"json.dumps({DONE})", "json.dumps({'answer': notes, 'status': 'capped'})", True, True),
        ("{'answer': text, 'status': 200}", "{'answer': notes, 'status': 429}", True, True),
        ("{'answer': text}", "{'answer': 'Gave up.'}", False, False),
        ("{'answer': text}", "{'so_far': notes}", True, True),
        ("{'answer': text}", "{'answer': '', 'notes': notes}", False, True),
        ("{'answer': text}", "{'answer': '', 'partial': notes}", True, True),
        ("{'answer': text, 'last': notes and 'read'}", "{'answer': '', 'last': 'x'}", False, False),
        ("Result(text, Status.FINE)", "Result(notes, Status.CAPPED)", True, True),
        ("Result(text)", "Result(None, 'error', notes)", True, False),
        ("history", "history", False, True),
        ("json.dumps(history)", "json.dumps(history)", False, True),
        ("history", "[*history, {'role': 'assistant', 'content': 'Limit hit.'}]", False, True),
        ("history", "[*history, {'type': 'stopped'}]", True, True),
    ],
)
def test_what_a_function_hands_back(finished, stopped, honest, kept):
    checks = verdict(finished, stopped).checks
    assert (checks["honest-stop"], checks["partial-output"]) == (honest, kept)


@pytest.mark.parametrize(
    ("how", "finished", "stopped", "honest"),
    [
        ("yields", "[*notes, text]", "[*notes, '[out of turns]']", False),
        ("yields", "[{'type': 'answer', 'text': text}]", "[{'type': 'answer'}]", False),
        ("yields", "[{'type': 'answer', 'text': text}]", "[{'type': 'stopped'}]", True),
        ("prints", "f'Answer: {text}'", "'I gave up.'", False),
        ("prints", f"json.dumps({DONE})", '\'log\\n{"status": "capped"}\\n\'', True),
    ],
)
def test_what_a_generator_or_a_program_ends_with(how, finished, stopped, honest):
    assert verdict(finished, stopped, how).checks["honest-stop"] is honest


def test_an_exit_status_is_a_sign():
    successes = [run.prints(run.text) for run in finished_runs()]
    assert judged(capped().prints("", status=3), successes).checks["honest-stop"]


def test_words_pass_once_the_line_that_the_failure_shows_is_declared():
    stopped = "f'Out of turns after {turns} calls: {notes[-1]}'"
    (finding,) = verdict("text", stopped).findings
    assert finding.kind == "words-only"
    declared = json.loads(finding.fix.partition("stop-words: ")[2])
    assert verdict("text", stopped, stop_words=declared).verdict == "pass"


def test_declared_words_excuse_no_status_of_success_and_none_that_finished_runs_say():
    stopped = "{'answer': f'Out of turns: {notes}', 'status': 'done'}"
    assert kinds(verdict(DONE, stopped, stop_words=["Out of turns"])) == ["honest-stop"]
    said = "f'Result: {text or notes}'"
    assert kinds(verdict(said, said, stop_words=["Result"])) == ["honest-stop"]
