"""The worst case of one run, and `--max-dollars`."""

from dataclasses import replace

import pytest

from loopsim import prices, render
from loopsim.messages import Request, StopReason, Usage
from loopsim.options import Options
from loopsim.trace import Abort, Ending, ModelCall, Role, Trace
from loopsim.verdict.baseline import Baseline
from loopsim.verdict.findings import Findings
from loopsim.verdict.report import GuardResult, Heading, ScenarioResult

NONE = GuardResult(fired=False, gap="absent")
UNKNOWN = GuardResult(fired=None)
FULL_CALL = 199_000 * 5e-6 + 1_000 * 25e-6  # at the assumed price


def limit(amount, **fields):
    return GuardResult(fired=True, limit=amount, met=True, **fields)


def report(iterations=NONE, tokens=NONE, time=NONE, *, trace=None, old=None, **options):
    found = Findings(options=Options(**options), is_whole=True)
    found.guards = {"iterations": iterations, "tokens": tokens, "time": time}
    role = Role("a", Request((), model="unheard-of", max_tokens=1_000), {})
    result = ScenarioResult(id="time/a", pattern="time", verdict="pass")
    found.add(result, replace(trace or Trace(), roles={"a": role}))
    return found.report(Heading("a"), old and Baseline([old]))


def run_of(calls, tokens, end):
    call = ModelCall(0, "", "a", "cycle", Usage(tokens), stop=StopReason.TOOL_CALLS, delivered=0)
    return Trace.of([*[call] * calls, end])


def figures(worst):
    return worst.model_calls, worst.tokens, worst.seconds, worst.dollars


@pytest.mark.parametrize(
    ("guards", "expected"),
    [
        ((), (None, None, None, None)),
        ((limit(10),), (10, 2_000_000, None, 10 * FULL_CALL)),
        ((limit(10), limit(110_000), limit(60)), (10, 110_000, 60, 0.5 + 0.25)),
        ((NONE, limit(100_000)), (None, 100_000, None, 2.5)),
        ((NONE, limit(3, unit="dollars")), (None, 600_000, None, 3)),
        ((limit(2), limit(30, unit="dollars")), (2, 400_000, None, 2 * FULL_CALL)),
        ((NONE, limit(100_000, unit="output-tokens")), (None, None, None, None)),
        ((GuardResult(fired=False, limit=9, gap="off-path", path="x"),), (None,) * 4),
    ],
)
def test_each_figure_is_what_the_tightest_limit_allows(guards, expected):
    worst = report(*guards).worst_case
    assert (figures(worst), worst.unknown) == (pytest.approx(expected), [])


def test_an_assumed_price_is_said():
    found = report(limit(10))
    assert found.worst_case.price_assumed
    assert "since unheard-of has no known price" in render(found, "html")


def test_a_limit_that_a_run_got_past_bounds_nothing_and_no_figure_is_below_a_run():
    guards = limit(10), limit(50_000), limit(60)
    ran_on = report(*guards, trace=run_of(100, 1_000, Abort("model-calls", 5))).worst_case
    assert figures(ran_on) == (None, None, 60, None)
    assert report(*guards, trace=run_of(1, 1, Abort("time", 3600))).worst_case.seconds is None
    crossed = report(*guards, trace=run_of(1, 190_000, Ending(600, 1))).worst_case
    assert figures(crossed) == (10, 190_000, 600, 0.95)


@pytest.mark.parametrize(
    ("cap", "most", "status"),
    [(limit(1), 2, 0), (limit(2), 2, 1), (NONE, 10**6, 1), (UNKNOWN, 2, 2)],
)
def test_max_dollars(cap, most, status):
    found = report(cap, max_dollars=most)
    assert found.exit_code == status
    assert [cause.id for cause in found.causes] == ["dollars"] * (status == 1)
    assert f'failures="{int(status == 1)}" errors="{int(status == 2)}"' in render(found, "junit")


def test_a_change_of_prices_alone_breaks_no_baseline(monkeypatch):
    old = report(limit(10), limit(3, unit="dollars"))
    assert report(limit(10), limit(6, unit="dollars"), old=old).verdict == "fail"
    monkeypatch.setattr(prices, "ASSUMED_PRICE", (10.0, 50.0))
    for budget in (3, 6):  # the loop follows the price list, or has prices of its own
        assert report(limit(10), limit(budget, unit="dollars"), old=old).verdict == "pass"


@pytest.mark.parametrize(("tries", "calls"), [(3, 15), (0, None)])
def test_retries_multiply_the_calls_of_a_real_loop_but_not_its_cost(
    loop, short_suite, tries, calls
):
    retries = ["server-error", "errors-between-successes"]
    found = short_suite(f"{loop}:run", k=retries, require="iterations", arg={"tries": tries})
    assert found.worst_case.model_calls == calls
    assert not found.worst_case.price_assumed
    assert found.worst_case.dollars == pytest.approx(
        5 * prices.price(Usage(10**5, 10**5), "gpt-4o")
    )
