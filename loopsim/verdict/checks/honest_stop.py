"""`honest-stop`: a caller can tell a stopped run from a finished one."""

from __future__ import annotations

from loopsim.verdict.case import Case, Result
from loopsim.verdict.report import Finding
from loopsim.verdict.signs import differs_from_success


def check(case: Case) -> Result:
    trace = case.trace
    if not (case.was_stopped and case.standard.successes):
        return None
    if differs_from_success(trace, case.standard.successes):
        return True
    if case.ends_unfinished and trace.reached_loop(last := trace.model_calls[-1]) and last.stop:
        summary = "an unfinished or refused reply is handed back as if it were the answer"
        fix = "check each reply's stop reason, and that its stream ran to the end"
    else:
        summary = "a stopped run looks like a finished one"
        fix = "raise, or return a status that says why the run stopped"
    return Finding(
        check="honest-stop", summary=summary, fix=trace.started.with_own_option(fix, "honest-stop")
    )
