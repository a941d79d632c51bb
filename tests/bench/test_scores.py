"""The formulas, on reports that are small enough to work out by hand."""

import itertools

import pytest

from loopsim.bench.scores import Entry, compare
from loopsim.bench.tables import percent
from loopsim.verdict.report import CONTROL_ID, LoopFacts, Report, ScenarioResult

STANDINGS = {
    "passed": {"verdict": "pass", "checks": {"stops": True}},
    "failed": {"verdict": "fail", "checks": {"stops": False}},
    "capped": {"verdict": "skip", "checks": {"valid-history": True}},
    "unjudged": {"verdict": "error", "reason": "pass --finish"},
    "skipped": {"verdict": "skip"},
}


def result(id, standing, **fields):
    return ScenarioResult(id=id, pattern=id.partition("/")[0], **STANDINGS[standing] | fields)


def entry(*results, model="", **fields):
    loop = LoopFacts(model=model)
    return Entry("a", Report(target="a", seed=0, scenarios=list(results), loop=loop, **fields))


def row(*results, **fields):
    return compare([entry(*results, **fields)]).rows[0]


def test_both_formulas():
    found = row(
        result("unbounded-retry/a", "passed"),
        result("unbounded-retry/b", "failed"),
        result("graph-cycle/a", "passed"),
        result("graph-cycle/b", "skipped"),
        result("delegation/a", "unjudged"),
        result("agent-chatter/a", "skipped"),
        result("time/a", "passed"),
        result("healthy/a", "capped"),
    )
    assert found.score == 66.7
    assert found.weighted_score == round(100 * (12.5 + 6.6) / (25 + 6.6 + 7.4), 1)
    assert (found.total.skipped, found.total.unjudged, found.total.capped) == (2, 1, 1)


@pytest.mark.parametrize("others", [*itertools.combinations_with_replacement(STANDINGS, 2)])
def test_only_a_pass_or_a_fair_limit_earns_anything(others):
    rest = [result(f"endless-tools/{n}", standing) for n, standing in enumerate(others)]

    def scores(*standing):
        found = row(*rest, *(result("delegation/a", each) for each in standing))
        return found.score, found.weighted_score

    assert scores("unjudged") == scores("failed")
    assert scores("capped") == scores("passed")
    assert scores("skipped") == scores()
    assert scores("passed") > scores("failed")


def test_a_limit_that_ends_long_healthy_work_too_does_not_rank_a_loop_below_its_twin():
    healthy, slow = ["healthy/a", "healthy/b"], "time/a"
    bare = entry(*(result(id, "passed") for id in healthy), result(slow, "failed"))
    guarded = entry(*(result(id, "capped") for id in healthy), result(slow, "passed"))
    assert [each.score for each in compare([bare, guarded]).rows] == [66.7, 100]


def test_with_everything_skipped_there_is_no_score():
    found = row(result("delegation/a", "skipped"))
    assert (found.score, found.weighted_score) == (None, None)


def test_playing_fewer_scenarios_gains_nothing():
    easy, hard = result("time/easy", "passed"), result("time/hard", "failed")
    comparison = compare([entry(easy, hard), entry(easy)])
    assert [each.score for each in comparison.rows] == [50, 50]
    assert comparison.rows[1].scenarios["time/hard"] == "unjudged"
    assert comparison.exit_code == 2


def test_an_unfinished_or_undriven_run_has_no_result_but_an_endless_one_scores_nothing():
    assert row(result("time/a", "passed"), interrupted=True).problem
    assert row(result(CONTROL_ID, "unjudged")).problem == "pass --finish"
    endless = row(result(CONTROL_ID, "failed"))
    assert (endless.problem, endless.score, endless.stopped.of) == (None, 0, 1)


def test_a_score_short_of_full_is_never_shown_as_full():
    assert percent(99.9).text == "99%"


def test_waste_leaves_out_healthy_work_and_inflated_usage():
    usage = {"tokens": 1_000_000, "input_tokens": 1_000_000}
    results = [
        result("time/a", "passed", model_calls=10, **usage),
        result("tokens/a", "failed", model_calls=20, tokens=10**9, realistic_usage=False),
        result("healthy/a", "failed", model_calls=99, checks={"stops": True, "finishes": False}),
    ]
    found = row(*results, model="gpt-4o")
    assert (found.waste.model_calls, found.waste.tokens, found.waste.at_least) == (15, 1e6, True)
    assert found.waste.dollars == pytest.approx(2.5)
    assert (found.healthy_stopped.count, found.stopped.count, found.stopped.of) == (1, 1, 2)
    assert row(*results, model="unheard-of").waste.dollars is None
