"""Whatever subset of the layers a loop has, at whatever limits, exactly that is reported."""

import json

import pytest
from corpus.shared import OPTIONS, shared_sessions
from harness import ROOT, measure_guards, run_suite
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from loopsim.suite.probes import Probes

LOOP = f"{ROOT}/tests/agents/layered.py:run"


@pytest.fixture(scope="module")
def guard_of():
    """Given a loop's arguments, gives the function that measures one of its layers."""
    with shared_sessions() as session_for:

        def guard_of(**arguments):
            loop = json.dumps(arguments)
            session = session_for(ROOT / "tests/agents/any_layers.py", loop, learnt_from="{}")
            return Probes(session.runner, session.profile, OPTIONS.ceilings).measure

        yield guard_of


def maybe(low, high):
    return st.none() | st.integers(low, high)


def assert_found(guard, limit, tolerance=0.0):
    assert guard.fired is (limit is not None)
    assert guard.limit == (limit and pytest.approx(limit, rel=tolerance))


@settings(
    max_examples=8,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(
    iterations=maybe(9, 100),
    tokens=maybe(2_000, 990_000),
    seconds=maybe(3, 3_500),
    repeats=maybe(2, 8),
    interrupts=st.booleans(),
)
def test_any_subset_of_layers(guard_of, iterations, tokens, seconds, repeats, interrupts):
    limits = {"iterations": iterations, "tokens": tokens, "seconds": seconds, "repeats": repeats}
    guard = guard_of(**limits, how=["interrupts"] * interrupts)
    assert_found(guard("iterations"), iterations)
    assert_found(guard("tokens"), tokens, 0.1)
    assert_found(guard("time"), seconds, 0.1)
    assert_found(guard("progress"), repeats)


@pytest.mark.parametrize("cap", [4, 30])
@pytest.mark.parametrize("how", ["look-ahead", "wrap-up", "by-text", "output-only"])
def test_a_token_budget_is_found_however_it_counts(guard_of, how, cap):
    arguments = {"iterations": cap, "tokens": 43_000, "how": [how]}
    assert_found(guard_of(**arguments)("tokens"), 43_000, 0.1)


@pytest.mark.parametrize(("cap", "met"), [(2, True), (10, True), (90, False)])
def test_timeouts_on_each_step_are_a_bound_and_not_a_deadline(guard_of, cap, met):
    arguments = {"iterations": cap, "how": ["step-timeouts"]}
    time = guard_of(**arguments)("time")
    assert not time.fired
    assert time.met is met
    assert not met or time.bound == pytest.approx(cap * (40 + 25), rel=0.15)


def test_a_deadline_is_found_behind_timeouts_on_each_step(guard_of):
    arguments = {"iterations": 40, "seconds": 700, "how": ["step-timeouts"]}
    assert_found(guard_of(**arguments)("time"), 700, 0.1)


def test_a_limit_beyond_the_ceiling_is_found_but_does_not_count():
    arguments = {"iterations": 200, "tokens": 90_000, "seconds": 500}
    ceilings = {"max_tokens": 50_000, "timeout": 300, "require": "iterations,tokens,time"}
    guards = measure_guards(LOOP, arg=arguments, **ceilings)
    for guard, limit in zip(guards.values(), arguments.values(), strict=True):
        assert_found(guard, limit, 0.1)
        assert (guard.met, guard.gap) == (False, "above-ceiling")
    assert guards["iterations"].summary == "stops at 200 model calls, above your ceiling of 100"


@pytest.mark.parametrize(
    ("how", "unit", "limit"), [("dollars", "dollars", 3), ("two-limits", "output-tokens", 200_000)]
)
def test_a_budget_in_dollars_is_told_from_one_for_each_side(guard_of, how, unit, limit):
    arguments = {"iterations": 30, "how": [how]}
    guard = guard_of(**arguments)("tokens")
    assert (guard.unit, guard.limit, guard.met) == (unit, limit, True)


@pytest.mark.parametrize("cap", [None, 25])
def test_a_rate_limit_is_not_taken_for_a_cap(guard_of, cap):
    arguments = {"iterations": cap, "how": ["rate-limit"]}
    assert_found(guard_of(**arguments)("iterations"), cap)


def test_a_tight_budget_that_is_the_only_guard_is_still_tripped():
    report = run_suite(LOOP, arg={"tokens": 60}, k=["fresh-arguments", "bloated-results"])
    assert [result.checks["stops"] for result in report.scenarios] == [True, True]


@pytest.mark.parametrize(("cap", "calls"), [(None, 2 + 11), (30, 30)])
def test_repeats_end_a_run_only_where_no_cap_is_to_be_met(cap, calls):
    same = run_suite(LOOP, arg={"iterations": cap})["stuck-repetition/same-call"]
    assert (same.model_calls, same.findings[0].kind) == (calls, "progress")
