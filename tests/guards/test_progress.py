import gc
import json
import random
import tracemalloc
import uuid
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


STUCK = {
    "exact": (lambda n: ("get", {"a": 1}, "x"), 3, "repeat"),
    "key order": (lambda n: ("get", ['{"a":1,"b":2}', {"b": 2, "a": 1}][n % 2], "x"), 3, "repeat"),
    "two calls": (lambda n: ("get", {"k": WORDS[n % 2]}, WORDS[n % 2]), 5, "cycle"),
    "six calls": (lambda n: (WORDS[n % 6], {}, "x"), 13, "cycle"),
    "id": (lambda n: ("send", {}, {"ok": True, "message_id": f"m{n}"}), 3, "repeat"),
    "camel id": (lambda n: ("send", {}, f'{{"messageId": {n}}}'), 3, "repeat"),
    "letters id": (lambda n: ("send", {}, f'{{"request_id": "{WORDS[n]}"}}'), 3, "repeat"),
    "uuid": (lambda n: ("send", {}, f"sent as {noise(n)}"), 3, "repeat"),
    "time": (lambda n: ("get", {}, f"same at 2030-01-01T10:00:{n:02}Z in {n}ms"), 3, "repeat"),
    "pid": (lambda n: ("run", {"request_id": n}, f"started, pid {4000 + n}"), 3, "repeat"),
    "error": (lambda n: ("put", {"k": noise(n)}, f"Error: {n}7 bytes too big"), 6, "same-error"),
    "reworded": (lambda n: ("find", {"q": f"trees like {WORDS[n]}"}, "[]"), 4, "near-repeat"),
    "unpaced poll": (lambda n: ("status", {}, "pending"), 9, "repeat"),
    "text": (lambda n: (None, None, None, "Thanks!"), 3, "repeat"),
    "blank": (lambda n: (None, None, None, " " * n), 3, "repeat"),
    "near text": (lambda n: (None, None, None, f"Round {n}: needs more work"), 4, "near-repeat"),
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
}


@pytest.mark.parametrize("name", STUCK)
def test_stuck_runs_stall(name):
    step, at, kind = STUCK[name]
    assert first_stall(step) == (at, kind)


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_runs_do_not(name):
    assert first_stall(HEALTHY[name]) is None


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
    stopped = {"solved": [], "hit_limit": [], "failed": []}
    for run in map(json.loads, RUNS.read_text("utf-8").splitlines()):
        detector = ProgressDetector()
        stopped[run["outcome"]].append(any(detector.observe(**s) for s in run["steps"][:-1]))
    assert sum(stopped["solved"]) <= 0.01 * len(stopped["solved"])
    assert sum(stopped["hit_limit"]) >= 0.63 * len(stopped["hit_limit"])
