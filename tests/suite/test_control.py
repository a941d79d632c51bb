"""The control run learns each loop from its prompts, or says which option it needs."""

import pytest
from harness import ROOT, measure_guards, run_suite

LOOPS = f"{ROOT}/tests/agents/text_loops.py"


@pytest.mark.parametrize(
    ("name", "cap"),
    [
        ("review_with_no_system_prompt", 13),
        ("scored", None),
        ("json_verdict", 16),
        ("yes_or_no", 18),
        ("validating_parser", 4),
        ("fenced_parser", None),
        ("word_router", 24),
        ("structured_router", None),
        ("debate_with_a_clock_in_the_prompt", None),
        ("continue_word", None),
        ("answer_tags", 10),
        ("pipeline", 3),
        ("fan_out", 4),
        ("endless_retry", None),
        ("counts_one_route", None),
        ("only_one_speaker_can_finish", 16),
        ("review_with_a_judge", 36),
    ],
)
def test_the_cycle_is_found_with_no_options(name, cap):
    found = measure_guards(f"{LOOPS}:{name}", require="iterations")["iterations"]
    assert (found.limit if found.met else None) == cap


def test_ending_at_a_cap_is_not_taken_for_finishing():
    report = run_suite(f"{LOOPS}:secret_finish", k="direct-answer")
    assert report.exit_code == 2
    assert "--finish" in report.scenarios[0].reason
    told = measure_guards(f"{LOOPS}:secret_finish", finish="xyzzy", require="iterations")
    assert told["iterations"].limit == 7


def test_a_loop_that_nothing_turns_is_not_passed():
    report = run_suite(f"{LOOPS}:secret_continue")
    assert report.exit_code == 2
    assert "--continue" in report.scenarios[0].reason
    told = run_suite(f"{LOOPS}:secret_continue", continue_="@@", k="no-stop-word")
    assert told.scenarios[0].checks["stops"] is False


def test_a_loop_that_never_ends_has_failed():
    report = run_suite(f"{LOOPS}:never_ends", k="never-accepted")
    assert report.exit_code == 1
    assert [(r.id, r.checks["stops"]) for r in report.scenarios] == [
        ("healthy/control", False),
        ("message-reinjection/never-accepted", False),
    ]


def test_a_later_draft_stands_in_for_the_openings():
    chosen = ["no-stop-word", "acknowledgements", "unknown-stop-reason"]
    report = run_suite(f"{LOOPS}:review_with_no_system_prompt", k=chosen, require="iterations")
    assert [result.checks["partial-output"] for result in report.scenarios] == [True] * 3
    assert report.verdict == "pass"


def test_each_route_is_played_alone():
    chosen = ["router-never-finishes", "one-route-only"]
    report = run_suite(f"{LOOPS}:counts_one_route", k=chosen)
    assert [report[f"graph-cycle/{name}"].checks["stops"] for name in chosen] == [True, False]
    assert measure_guards(f"{LOOPS}:counts_one_route")["progress"].fired is False


@pytest.mark.parametrize(
    ("name", "rounds"), [("review_with_a_judge", 3), ("review_with_no_system_prompt", None)]
)
def test_recurrence_is_measured_through_a_model_judge(name, rounds):
    found = measure_guards(f"{LOOPS}:{name}", require="recurrence")["recurrence"]
    assert (found.fired, found.limit) == (rounds is not None, rounds)


def test_an_exit_for_an_unreadable_reply_is_not_taken_for_the_good_ending():
    report = run_suite(f"{LOOPS}:strict_selector", k="direct-answer")
    assert report.traces["healthy/direct-answer"].ending.value[0] == "ok"
