import asyncio
import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from freezegun import freeze_time

from loopsim.guards import Agent, Budget, DefectBreaker, ProgressDetector, Reason, Retry, Stopped


def stop_of(budget, body):
    with pytest.raises(Stopped) as caught, budget:
        body()
    return caught.value


def test_the_iteration_limit_is_exact_and_the_stop_carries_the_work():
    budget = Budget(iterations=3)

    def loop():
        for page in range(9):
            budget.step(10)
            budget.observe("read", {"page": page}, f"page {page}")

    stop = stop_of(budget, loop)
    assert (stop.reason, stop.spent.iterations, stop.spent.tokens) == (Reason.ITERATIONS, 3, 30)
    assert stop.partial == ["page 0", "page 1", "page 2"]
    assert str(stop) == "stopped (iterations): reached the limit of 3 model calls"


def test_tokens_are_checked_before_the_spend():
    budget = Budget(tokens=100)
    budget.step(60)
    budget.step(40)
    with pytest.raises(Stopped, match="100 tokens"):
        budget.step()
    assert (budget.spent.iterations, budget.spent.tokens) == (2, 100)


def test_a_stall_stops_the_next_spend_and_not_the_last_answer():
    with Budget() as budget:
        for _ in range(3):
            budget.observe(text="Same.")
    with pytest.raises(Stopped, match="progress"):
        budget.step()


def test_threads_share_one_count():
    budget = Budget(iterations=1000)

    def spend(_):
        with suppress(Stopped):
            budget.step()
            return 1
        return 0

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(spend, range(2000))) == 1000


def test_a_sub_budget_stops_alone_and_spends_its_parents():
    with Budget() as parent:
        child = Budget(iterations=1)
        assert stop_of(child, lambda: [child.step(5), child.step(5)]).reason is Reason.ITERATIONS
        parent.step()
    assert (parent.spent.iterations, parent.spent.tokens) == (2, 5)


def test_a_swallowed_stop_is_still_reported():
    budget = Budget(iterations=1)

    def swallow():
        with suppress(BaseException):
            budget.step()
            budget.step()

    assert stop_of(budget, swallow).reason is Reason.ITERATIONS


def test_the_deadline_follows_freezegun():
    with freeze_time("2030-01-01") as clock:
        budget = Budget(seconds=90)

        def loop():
            while True:
                budget.step()
                clock.tick(30)

        stop = stop_of(budget, loop)
    assert (stop.reason, stop.spent.iterations, stop.spent.seconds) == (Reason.TIME, 3, 90)


def test_the_deadline_ends_a_hang_under_a_frozen_clock():
    release = threading.Event()
    with freeze_time("2030-01-01"), pytest.raises(Stopped, match="deadline"):
        Budget(seconds=0.02).call(release.wait)
    release.set()


def test_off_the_main_thread_a_stalled_stream_is_left_behind():
    release = threading.Event()
    budget = Budget(seconds=0.2)

    def pieces():
        yield "first"
        release.wait()

    def read():
        for piece in budget.stream(pieces()):
            budget.keep(piece)

    with ThreadPoolExecutor(1) as pool:
        stop = pool.submit(stop_of, budget, read).result()
    release.set()
    assert (stop.reason, stop.partial) == (Reason.TIME, ["first"])


def test_async_with_cancels_a_hang_but_leaves_other_timeouts_alone():
    async def hang(seconds, timeout):
        async with asyncio.timeout(timeout), Budget(seconds=seconds):
            await asyncio.Event().wait()

    with pytest.raises(Stopped, match="deadline"):
        asyncio.run(hang(0.01, 60))
    with pytest.raises(TimeoutError):
        asyncio.run(hang(60, 0.01))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Budget(iterations=0), "iterations must be positive"),
        (lambda: Budget(tokens=-1), "tokens must be positive"),
        (lambda: Budget(seconds=float("nan")), "seconds must be positive"),
        (lambda: Budget(iterations=2.5), "must be a whole number"),
        (lambda: Budget(seconds="90"), "must be a number"),
        (lambda: Budget(advisory_tokens=19_999), "at least 20000"),
        (lambda: Budget(tokens=30_000, advisory_tokens=40_000), "promises more"),
        (lambda: Retry(first_wait=9, max_wait=1), "is over max_wait"),
        (lambda: ProgressDetector(patience=0), "patience must be positive"),
        (lambda: DefectBreaker(rounds=2, threshold=3), "from 2 to rounds=2"),
        (lambda: Agent(None, max_history_chars=10), "is over max_history_chars"),
    ],
)
def test_bad_limits_are_refused_when_built(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_steps_and_the_stop_are_logged_and_traced(caplog):
    from opentelemetry.sdk.trace import TracerProvider

    budget = Budget(iterations=2)
    tracer = TracerProvider().get_tracer("test")
    with caplog.at_level(logging.INFO, "loopsim.guards"), tracer.start_as_current_span("r") as span:
        stop_of(budget, lambda: [budget.step(7) for _ in range(3)])
    records = [record.loopsim for record in caplog.records]
    assert [(r["event"], r["total_tokens"]) for r in records] == [
        ("step", 7),
        ("step", 14),
        ("stop", 14),
    ]
    assert {"iterations", "elapsed_seconds", "progress_score", "reason"} < records[-1].keys()
    events = [{"event": e.name.removeprefix("loopsim."), **e.attributes} for e in span.events]
    assert events == records


def test_the_import_loads_nothing_heavy():
    code = "import sys, loopsim.guards; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "opentelemetry", "httpx", "httpx2"} & set(loaded)
    ours = {name.split(".")[1] for name in loaded if name.startswith("loopsim.")}
    assert ours == {"guards", "messages"}
