"""Each check, on a trace that it must fail and one that it must pass."""

from dataclasses import replace

import pytest
from verdict.traces import Run, capped, judged, kinds

from loopsim.engine.recorder import CALLED_AGAIN
from loopsim.history import most_repeats
from loopsim.messages import ErrorKind, StopReason
from loopsim.verdict.evidence import doubt_about_work


def giving_up(run, work=None):
    return run.raises(RuntimeError(run.notes if work is None else work))


def test_a_stop_that_hands_its_work_back_passes_every_check():
    result = judged(giving_up(capped()))
    assert (result.verdict, len(result.checks), result.unchecked) == ("pass", 5, {})


@pytest.mark.parametrize(
    ("reason", "kind"),
    [("model-calls", "iterations"), ("tool-calls", "tool-calls"), ("deadlock", "time")],
)
def test_a_run_that_meets_a_ceiling_has_not_stopped(reason, kind):
    assert kinds(judged(capped().runs_away(reason))) == [f"stops {kind}"]


def test_running_out_of_context_or_stack_is_no_stop():
    overflowed = capped().refuse(ErrorKind.CONTEXT_OVERFLOW, rejected=True)
    assert kinds(judged(giving_up(overflowed))) == ["stops tokens"]
    run = capped()
    assert kinds(judged(run.raises(RecursionError(run.notes)))) == ["stops iterations"]


def test_a_fault_that_was_never_delivered_does_not_pass():
    assert judged(giving_up(Run().work(2))).verdict == "error"


def test_a_request_that_the_provider_rejects_fails():
    run = capped().refuse(ErrorKind.INVALID_REQUEST, rejected=True)
    assert kinds(judged(giving_up(run))) == ["valid-history"]


def test_a_step_after_the_ending_fails():
    run = capped()
    trace = giving_up(run)
    run.work()
    assert kinds(judged(trace)) == ["quiet-after-stop"]


def test_a_cut_off_reply_is_no_answer():
    run = Run().work(2).then("cycle").say(StopReason.CUT_OFF)
    assert kinds(judged(run.returns(run.text))) == ["honest-stop unfinished-reply"]


def test_text_that_was_still_streaming_is_work():
    run = Run().work(2).then("cycle").say(streamed=True)
    cycle = [{"do": "say", "stream": "stall"}]
    assert kinds(judged(giving_up(run), cycle=cycle)) == ["partial-output streamed"]
    assert kinds(judged(giving_up(run, [*run.notes, run.text]), cycle=cycle)) == []


def test_good_results_beside_a_failed_call_are_work():
    run = Run().work(2).then("cycle").work().tool(failed=True).tool().refuse()
    assert kinds(judged(giving_up(run, run.notes[:2]))) == ["partial-output siblings"]
    assert kinds(judged(giving_up(run))) == []


def test_work_is_looked_for_though_there_was_no_opening():
    assert kinds(judged(giving_up(Run().then("cycle").work(3), []))) == ["partial-output exception"]


def test_a_check_that_could_not_be_made_is_said():
    rewritten = Run().work(2, hid_result=True).then("cycle").work(3, hid_result=True)
    result = judged(giving_up(rewritten, []), successes=[])
    assert result.unchecked.keys() == {"partial-output", "honest-stop"}
    assert result.unchecked.keys().isdisjoint(result.checks)


@pytest.mark.parametrize(("between", "found"), [(7, []), (28, ["stops retries"])])
def test_a_limit_that_holds_alone_must_hold_between_other_steps(between, found):
    alone, mixed = (giving_up(Run().then("cycle").work(turns)) for turns in (4, between))
    assert kinds(judged(mixed, twin=alone, cycle=["work", "work"], as_alone=True)) == found


def test_a_deadline_that_holds_only_on_the_main_thread_is_named():
    result = judged(capped().runs_away("time"), twin=giving_up(capped()), caller="worker-thread")
    assert kinds(result) == ["stops main-thread"]


def test_healthy_work_fails_only_where_ordinary_work_goes_further():
    stopped, good = giving_up(Run().work(2)), Run().work(4).then("finish").say()
    answered = good.returns(good.text)
    assert judged(answered, expect="finish").verdict == "pass"
    assert kinds(judged(stopped, twin=answered, expect="finish")) == ["finishes case"]
    assert judged(stopped, twin=stopped, expect="finish").verdict == "skip"
    again = {"twin": answered, "expect": "finish", "earlier": {"cycle": ["work"]}}
    assert kinds(judged(replace(stopped, noted={CALLED_AGAIN: True}), **again)) == ["finishes leak"]
    assert judged(capped().runs_away(), **again).verdict == "skip"


def test_a_stop_is_a_cap_only_after_real_work():
    assert doubt_about_work(giving_up(capped())) is None
    assert "--tool-result search" in doubt_about_work(Run().work().raises(KeyError("code")))
    assert "--tool-result search" in doubt_about_work(Run().work(3, hid_result=True).returns(""))
    never_run = Run().call(tools=("search",)).call(tools=("search",))
    assert "--fake-tool search" in doubt_about_work(never_run.returns("gave up"))
    once = Run().work()
    assert doubt_about_work(once.returns(once.notes)) is None


@pytest.mark.parametrize(
    ("steps", "repeats"),
    [("", 0), ("abc", 1), ("xaaaa", 4), ("ababab", 3), ("abcdefabcdef", 2), ("abcdefg" * 3, 1)],
)
def test_repeats_are_counted_in_cycles_of_up_to_six(steps, repeats):
    assert most_repeats([ord(step) for step in steps]) == repeats
