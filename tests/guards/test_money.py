"""Prices, limits in dollars, trials, and allowances that outlive a request."""

import logging
import multiprocessing
import random
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import time_machine

from loopsim.guards import Allowance, Budget, Reason, Stopped, StoreDown, guard_client
from loopsim.messages import ErrorKind, Failure, Reply, Usage
from loopsim.prices import price

MODEL = "claude-sonnet-4-5"


def test_our_arithmetic_agrees_with_the_price_list():
    import genai_prices

    choose = random.Random(0)
    for model in (MODEL, "gpt-5-mini", "gpt-4o", "gemini-2.5-pro", "deepseek-chat", "sonar"):
        for _ in range(20):
            fresh, read, written, output = (choose.randrange(150_000) for _ in range(4))
            when = datetime(2026, choose.randint(1, 12), 1, choose.randrange(24), 40, tzinfo=UTC)
            usage = Usage(fresh + read + written, output, read, written)
            listed = genai_prices.Usage(
                input_tokens=usage.input_tokens,
                output_tokens=output,
                cache_read_tokens=read,
                cache_write_tokens=written,
            )
            try:
                found = genai_prices.calc_price(listed, model, genai_request_timestamp=when)
            except LookupError:
                assert price(usage, model, when=when) is None
            else:
                assert price(usage, model, when=when) == pytest.approx(float(found.total_price))


def calls_until_stopped(server, budget, model=MODEL, chars=40):
    http, start = guard_client(server.http_client()), len(server.calls)
    body = {"model": model, "max_tokens": 9, "messages": [{"role": "user", "content": "x" * chars}]}
    with pytest.raises(Stopped) as caught, budget:
        while True:
            http.post("https://provider.invalid/v1/messages", json=body)
    return caught.value, len(server.calls) - start


def test_cached_tokens_cost_what_the_provider_charges(server):
    counts = []
    for cached in ({"cached_tokens": 100_000}, {}, {"cache_write_tokens": 100_000}):
        server.says(Reply("Yes.", usage=Usage(100_000, 100, **cached)))
        stop, calls = calls_until_stopped(server, Budget(dollars=1), chars=400_000)
        assert stop.reason is Reason.DOLLARS
        assert stop.spent.dollars == pytest.approx(calls * price(server.script(0).usage, MODEL))
        counts.append(calls)
    assert counts == [31, 3, 3]  # the first is three million tokens


def test_an_unknown_model_is_not_free_and_an_error_is(server):
    server.says(Reply("Yes.", usage=Usage(10_000, 2000)))
    assert calls_until_stopped(server, Budget(dollars=0.25), "our-own-model")[1] == 3
    server.says(Failure(ErrorKind.SERVER))
    assert calls_until_stopped(server, Budget(dollars=1, iterations=3))[0].spent.dollars == 0


def test_a_loop_that_reports_only_tokens_still_spends_dollars():
    with pytest.raises(Stopped, match=r"limit of \$0.1"), Budget(dollars=0.1) as budget:
        while True:
            budget.step(1000)
            budget.charge(1000)
    assert budget.spent.dollars == pytest.approx(0.12)


def test_a_trial_stops_nothing_and_holds_the_first_stop(caplog):
    trial = Budget(iterations=2, seconds=0.01, enforce=False, labels={"tenant": "acme"})
    with caplog.at_level(logging.INFO, "loopsim.guards"), Budget(labels={"run": 7}), trial:
        trial.max_seconds = 600
        for _ in range(5):
            Budget(labels={"run": 8}).step()
            trial.observe("get", {}, "same")
        trial.max_seconds = 0.01
        assert trial.call(time.sleep, 0.02) is None
    assert (trial.would_stop.reason, trial.would_stop.spent.iterations) == (Reason.ITERATIONS, 2)
    assert trial.spent.iterations == 5
    records = [record.loopsim for record in caplog.records]
    assert [r["event"] for r in records].count("would-stop") == 1
    assert {r["tenant"] for r in records} == {"acme"}


def test_a_trial_does_not_lift_the_limits_around_it():
    with pytest.raises(Stopped), Budget(iterations=2), Budget(enforce=False) as trial:
        while True:
            trial.step()
    assert (trial.spent.iterations, trial.would_stop) == (2, None)


@pytest.fixture
def redis():
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    client = pytest.importorskip("redis")
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short

        def start():
            options = [
                "--port",
                "0",
                "--unixsocket",
                f"{folder}/s",
                "--dir",
                folder,
                "--save",
                "9 1",
            ]
            server.process = subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
            while server.process.poll() is None:
                with suppress(client.RedisError), client.from_url(server.url) as link:
                    return link.ping()
                time.sleep(0.01)

        def stop():
            server.process.terminate()
            server.process.wait()

        server = SimpleNamespace(url=f"unix://{folder}/s", start=start, stop=stop)
        start()
        yield server
        stop()


@pytest.fixture(params=["file", "redis"])
def store(request, tmp_path):
    return request.getfixturevalue("redis").url if request.param == "redis" else tmp_path / "a/b.db"


def one_request(allowance, **limits):
    try:
        with Budget(allowance=allowance, **limits) as budget:
            budget.step(10, model=MODEL).settle(Usage(1000, 100))
    except Stopped as stop:
        return stop
    return None


def worker(store, served):
    allowance = Allowance("acme", calls=100, store=store, period="month")
    served.put(sum(one_request(allowance) is None for _ in range(60)))


def test_processes_share_an_allowance_exactly(store):
    allowance = Allowance("acme", calls=100, store=store, period="month")
    assert allowance.used()["calls"] == 0  # a connection is open at the fork, as under gunicorn
    fork = multiprocessing.get_context("fork")
    served = fork.SimpleQueue()
    workers = [fork.Process(target=worker, args=(store, served)) for _ in range(3)]
    for action in ("start", "join"):
        for process in workers:
            getattr(process, action)()
    assert [process.exitcode for process in workers] == [0] * 3
    assert sum(served.get() for _ in workers) == 100
    assert (allowance.used()["calls"], allowance.used()["tokens"]) == (100, 110_000)


def test_an_allowance_is_by_key_and_renews_with_its_period(store):
    acme, other = (Allowance(key, dollars=0.008, store=store) for key in ("acme", "other"))
    with time_machine.travel(datetime(2031, 1, 1, 23, 59, tzinfo=UTC)) as clock:
        stops = [one_request(acme) for _ in range(3)]
        assert [stop and stop.reason for stop in stops] == [None, None, Reason.ALLOWANCE]
        assert acme.used() == {"calls": 2, "tokens": 2200, "dollars": pytest.approx(0.009)}
        assert one_request([other, acme]) and other.used()["calls"] == 0
        assert one_request(other) is None
        assert one_request(acme, enforce=False) is None
        clock.shift(120)
        assert one_request(acme) is None


def test_while_the_store_is_down_calls_stop_or_are_counted_later(redis, monkeypatch):
    monkeypatch.setattr("loopsim.guards._store._REST_SECONDS", 0)
    strict = Allowance("a", calls=9, store=redis.url, period="month")
    lenient = Allowance("b", calls=9, store=redis.url, period="month", when_down="allow")
    assert one_request(strict) is None
    redis.stop()
    assert "the store is down" in one_request(strict).detail
    assert one_request(lenient) is None
    with pytest.raises(StoreDown):
        strict.used()
    redis.start()
    assert [each.used()["tokens"] for each in (strict, lenient)] == [1100, 1100]


def test_the_default_store_is_a_file_in_the_state_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("LOOPSIM_STORE", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    one_request(Allowance("acme", calls=1))
    assert (tmp_path / "loopsim/allowances.sqlite3").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calls": None}, "needs a limit"),
        ({"period": "fortnight"}, "period must be"),
        ({"when_down": "open"}, "when_down must be"),
        ({"store": f"{__file__}/counts"}, "cannot keep counts"),
    ],
)
def test_a_bad_allowance_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Allowance("acme", **{"calls": 1, **options})
