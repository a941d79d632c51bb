import asyncio
import json
import time

import pytest

from loopsim.guards import (
    Budget,
    DefectBreaker,
    Firing,
    ModelJudge,
    Reason,
    State,
    Stopped,
    summarize_logs,
)
from loopsim.messages import ErrorKind, Failure, Reply

RECURRING = [
    "load() crashes when the user is None. Also a typo in the banner.",
    "The crash is fixed, but save() has no docstring.",
    "export() dereferences a null address; the helper is slow.",
    "There is still a missing value that nothing checks for in report().",
]
CONVERGING = [
    "The query is open to SQL injection.",
    "The injection is fixed. The file is never closed.",
    "Injection fixed, and the unclosed file is resolved. There are no tests.",
    "No injection now. Rename tmp.",
]


def trips(breaker, reviews):
    return [breaker.reject(review) for review in reviews]


def test_a_class_that_is_reworded_moved_and_absent_for_a_round_opens_it():
    breaker = DefectBreaker()
    *quiet, trip = trips(breaker, RECURRING)
    assert quiet == [None] * 3
    assert (trip.reason, trip.classes, trip.round) == (Reason.RECURRENCE, ("null-handling",), 4)
    assert breaker.state is State.OPEN
    assert breaker.reject("Anything.") is trip


def test_a_converging_review_meets_only_the_round_cap():
    *quiet, trip = trips(DefectBreaker(rounds=4, threshold=2), CONVERGING)
    assert (quiet, trip.reason) == ([None] * 3, Reason.ITERATIONS)


@pytest.mark.parametrize(("trial", "state"), [("Null again.", State.OPEN), ("A typo.", "closed")])
def test_half_open_allows_one_trial(trial, state):
    breaker = DefectBreaker()
    trips(breaker, RECURRING)
    assert breaker.half_open()
    assert breaker.state is State.HALF_OPEN
    assert bool(breaker.reject(trial)) == (state is State.OPEN)
    assert breaker.state == state


def test_half_open_does_not_lift_the_round_cap():
    breaker = DefectBreaker(rounds=4)
    trips(breaker, RECURRING)
    assert not breaker.half_open()


def test_a_model_judge_names_classes_in_any_words(sdk, server):
    server.says(
        *(Reply(json.dumps({"defect_classes": [c]})) for c in ("Stale cache", "stale_cache"))
    )
    breaker = DefectBreaker(threshold=2, judge=ModelJudge(sdk.model(server.http_client())))
    with Budget() as budget:
        trip = trips(breaker, ["Prices are old.", "It shows yesterday's stock."])[-1]
    assert (trip.classes, budget.spent.iterations) == (("stale-cache",), 2)
    assert "defect_classes" in server.calls[1].request.output_schema["properties"]
    assert "stale-cache" in server.calls[1].request.messages[0].text


@pytest.mark.parametrize("sdk", ["chat"], indirect=True)
@pytest.mark.parametrize("answer", [Reply("not json"), Failure(ErrorKind.QUOTA)])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_failing_judge_leaves_the_run_and_its_cap(sdk, server, answer, asynchronous):
    server.says(answer)
    breaker = DefectBreaker(rounds=3, judge=ModelJudge(sdk.model(server.http_client())))
    reject = (lambda r: asyncio.run(breaker.areject(r))) if asynchronous else breaker.reject
    with Budget():
        found = [reject(review) for review in CONVERGING[:3]]
    assert [trip and trip.reason for trip in found] == [None, None, Reason.ITERATIONS]
    assert all(entry.judge_error and entry.classes for entry in breaker.entries)


def test_a_hung_judge_is_cut_off_and_the_runs_own_stop_is_not_swallowed():
    breaker = DefectBreaker(judge=lambda *_: time.sleep(5), judge_seconds=0.02)
    assert breaker.reject("A typo.") is None
    assert breaker.entries[0].judge_error == "Stopped"
    breaker = DefectBreaker(judge=lambda *_: time.sleep(5))
    with pytest.raises(Stopped, match="deadline"), Budget(seconds=0.02):
        breaker.reject("A typo.")


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "revues é.jsonl"
    trips(DefectBreaker(log=path), RECURRING)
    trips(DefectBreaker(log=path, rounds=3), CONVERGING[:3])
    DefectBreaker(log=path).approve()
    DefectBreaker(log=path).stopped_by(Reason.TIME)
    return path


def test_the_summary_gives_each_devices_rate_and_rounds(log):
    expected = {
        "breaker": Firing(0.25, (4,)),
        "round-cap": Firing(0.25, (3,)),
        "time": Firing(0.25, (0,)),
    }
    assert summarize_logs(log) == expected
    assert len({tuple(json.loads(line)) for line in log.read_text().splitlines()}) == 1
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert summarize_logs(log) == expected


def test_a_line_of_another_schema_is_named(log):
    log.write_text(log.read_text().replace('"schema": 1', '"schema": 2'))
    with pytest.raises(ValueError, match=r"line 1: not a review log entry \(schema"):
        summarize_logs(log)
