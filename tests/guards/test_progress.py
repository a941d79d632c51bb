import gc
import json
import random
import tracemalloc
import uuid
from collections import Counter
from pathlib import Path

import pytest
from freezegun import freeze_time

from loopsim.guards import Budget, ProgressDetector

RUNS = Path(__file__).parents[3] / "shared/trajectories/runs.jsonl"
WORDS = ["alder", "birch", "cedar", "dogwood", "elm", "fir", "ginkgo", "hazel", "ivy", "juniper"]


def first_stall(step, steps=40, **options):
    detector = ProgressDetector(**options)
    for n in range(steps):
        if stall := detector.observe(*step(n)):
            assert detector.score == 0
            return n + 1, stall.kind
    return None


def noise(n):
    return uuid.UUID(int=random.Random(n).getrandbits(128))


def edit_then_test(receipt):
    def step(n):
        if n % 2:
            return "bash", {"command": "pytest"}, "FAILED test_a - AssertionError"
        return "edit", {"path": "errors.py", "new": f"limit = compute({noise(n).hex[:5]})"}, receipt

    return step


def name_of(n):
    return f"{WORDS[n % 10]} {WORDS[n // 10]}"


def batch_with(*fixed):
    """Records that read like failures, each followed by calls that never change."""

    def step(n):
        record, place = divmod(n, len(fixed) + 1)
        return fixed[place - 1] if place else ("read", {"of": name_of(record)}, "ERROR disk full")

    return step


STUCK = {
    "exact": (lambda n: ("get", {"a": 1}, "x"), 3, "repeat"),
    "key order": (lambda n: ("get", ['{"a":1,"b":2}', {"b": 2, "a": 1}][n % 2], "x"), 3, "repeat"),
    "spacing": (lambda n: ("sql", {"q": f"select name from{' ' * n} trees;"}, "[]"), 3, "repeat"),
    "two calls": (lambda n: ("get", {"k": WORDS[n % 2]}, WORDS[n % 2]), 5, "cycle"),
    "six calls": (lambda n: (WORDS[n % 6], {}, "x"), 13, "cycle"),
    "id": (lambda n: ("send", {}, {"ok": True, "message_id": f"m{n}"}), 3, "repeat"),
    "camel id": (lambda n: ("send", {}, f'{{"messageId": {n}}}'), 3, "repeat"),
    "letters id": (lambda n: ("send", {}, f'{{"request_id": "{WORDS[n]}"}}'), 3, "repeat"),
    "uuid": (lambda n: ("send", {}, f"sent as {noise(n)}"), 3, "repeat"),
    "stamp": (lambda n: ("put", {}, f"id={noise(n)} at 2030-01-01T10:00:{n:02}Z"), 3, "repeat"),
    "time": (lambda n: ("get", {}, f"same at 2030-01-01T10:00:{n:02}Z in {n}ms"), 3, "repeat"),
    "time, deep": (lambda n: ("get", {}, f"{'a ' * 9000} took {n} ms {'b ' * 9000}"), 3, "repeat"),
    "pid": (lambda n: ("run", {"request_id": n}, f"started, pid {4000 + n}"), 3, "repeat"),
    "error": (lambda n: ("put", {"k": n == 2}, "Error: full"), 4, "cycle"),
    "unpaced poll": (lambda n: ("status", {}, "pending"), 9, "repeat"),
    "text": (lambda n: (None, None, None, "Thanks!"), 3, "repeat"),
    "blank": (lambda n: (None, None, None, " " * n), 3, "repeat"),
}
# Each may be a stuck loop or healthy work.
DOUBTFUL = {
    "customers with no orders": lambda n: ("orders", {"customer": f"Ann {name_of(n)}"}, "[]"),
    "failed records": lambda n: ("payment", {"id": n}, {"id": n, "status": "failed"}),
    "error lines": lambda n: ("log", {"host": name_of(n)}, f"ERROR disk {n} is full"),
    "one edit to many files": lambda n: ("edit", {"path": name_of(n), "old": "x" * 40}, "1 hunk"),
    "names with no match": lambda n: ("find", {"q": name_of(n)}, f"No results for {name_of(n)}"),
    "records that differ by id": lambda n: ("get_ticket", {}, {"id": 900 + n, "state": "open"}),
    "dated records": lambda n: ("top", {}, {"id": str(noise(n)), "created_at": f"2030-01-{n}"}),
    "timed screenshots": lambda n: ("click", {}, f"image {noise(n).hex} in {n} ms"),
    "long arguments": lambda n: ("put", {"text": "word " * 900 + name_of(n)}, "Error: too long"),
    "near text": lambda n: (None, None, None, f"Round {n}: needs more work"),
    "records and chores": batch_with(("ack", {}, "ok"), ("advance", {}, "ok")),
    "records and a miss": batch_with(("known_issues", {}, "no matches")),
}
HEALTHY = {
    "paging": lambda n: ("read", {"offset": n * 40}, f"lines from {n * 40}"),
    "empty days": lambda n: ("events", {"day": n}, "[]"),
    "changing poll": lambda n: ("status", {}, f"running: {n}% done"),
    "growing queue": lambda n: ("status", {}, {"paid": n, "error": None}),
    "batch of writes": lambda n: ("add", {"title": f"standup {noise(n)}"}, "ok"),
    "edit, test": edit_then_test(""),
    "edit with an unusual receipt": edit_then_test("1 hunk"),
    "edit quoting an error": edit_then_test("Edited errors.py: raise ValueError"),
    "one label for new inputs": lambda n: (None, None, f"review number {n}", "positive"),
    "change deep in a result": lambda n: ("read", {}, "a " * 5000 + str(n) + " b" * 5000),
    "next ticket": lambda n: ("next_ticket", {}, f"id={noise(n)} at 2030-01-01T10:00:{n:02}Z"),
    "next message": lambda n: ("receiveMessage", {"queue": "q"}, {"message_id": n}),
    "click, page": lambda n: ("click", {"on": "More"}, f"Page {n + 1} of 90"),
    "click, screenshot": lambda n: ("click", {"on": "More"}, b"PNG" + noise(n).bytes),
    "click, file": lambda n: ("click", {}, f"see shot_{1893456000 + n}.png"),
    "click, then look": lambda n: ("look", {}, noise(n).bytes) if n % 2 else ("click", {}, "ok"),
    "images with one label": lambda n: ("label", {"image": noise(n).bytes * 99}, "ok: cat"),
}


def first_warning(step, steps=40):
    detector = ProgressDetector()
    for n in range(steps):
        assert detector.observe(*step(n)) is None
        if detector.warning:
            return n + 1
    return None


@pytest.mark.parametrize("name", DOUBTFUL)
def test_weak_evidence_warns_and_never_stops(name):
    assert first_stall(DOUBTFUL[name], 90) is None
    assert first_warning(DOUBTFUL[name]) <= 8


def test_something_new_lifts_the_warning():
    detector = ProgressDetector()
    for n in range(5):
        detector.observe(*DOUBTFUL["names with no match"](n))
    assert detector.warning == "find keeps failing in the same way"
    detector.observe("find", {"q": "oak"}, "3 trees")
    assert detector.warning is None


@pytest.mark.parametrize("name", STUCK)
def test_stuck_runs_stall(name):
    step, at, kind = STUCK[name]
    assert first_stall(step) == (at, kind)


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_runs_do_not(name):
    assert first_warning(HEALTHY[name]) is None


def test_paced_and_declared_polls_are_left_alone_unless_they_fail():
    with freeze_time("2030-01-01") as clock:
        assert first_stall(lambda n: clock.tick(300) and ("status", {}, "no news")) is None
        assert first_stall(lambda n: clock.tick(300) and ("status", {}, "Error: gone"))
    assert first_stall(lambda n: ("status", {}, "no news"), polling=["status"]) is None


def test_one_replys_calls_may_all_fail_alike():
    detector = ProgressDetector()
    calls = [("add", {"day": n}, "Error: bad date") for n in range(18)]
    assert not any(detector.observe(*call, same_reply=n > 0) for n, call in enumerate(calls))


def test_a_long_productive_run_still_stalls_within_ten_repeats():
    assert first_stall(lambda n: ("read", {"page": min(n, 99)}, min(n, 99)), 200) == (106, "repeat")


def test_memory_does_not_grow_with_the_run():
    budget = Budget(iterations=None, tokens=None)

    def size_after(steps):
        for n in steps:
            budget.step(1)
            budget.observe("read", {"page": n}, f"page {n}")
        gc.collect()  # also empties the free lists of the interpreter
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early = size_after(range(1000, 2000))
        assert size_after(range(2000, 6000)) < early + 10_000
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not RUNS.exists(), reason="the recorded runs are not beside the repository")
def test_recorded_runs():
    runs, stopped, warned = Counter(), Counter(), Counter()
    for run in map(json.loads, RUNS.read_text("utf-8").splitlines()):
        detector, outcome = ProgressDetector(), run["outcome"]
        seen = [(detector.observe(**step), detector.warning) for step in run["steps"][:-1]]
        runs[outcome] += 1
        stopped[outcome] += any(stall for stall, _ in seen)
        warned[outcome] += any(map(any, seen))
    assert stopped["solved"] / runs["solved"] <= 0.005
    assert stopped["hit_limit"] / runs["hit_limit"] >= 0.4
    assert warned["solved"] / runs["solved"] <= 0.05
    assert warned["hit_limit"] / runs["hit_limit"] >= 0.7
