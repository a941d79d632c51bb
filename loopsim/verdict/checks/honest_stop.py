"""`honest-stop`: a calling program can tell a stopped run from a finished one."""

from __future__ import annotations

import json

from loopsim.verdict.case import Case, Result, Unchecked
from loopsim.verdict.report import Finding
from loopsim.verdict.signs import own_words, signals_a_stop

_FIX = "raise, or return a status that says why the run stopped"


def check(case: Case) -> Result:
    trace, successes = case.trace, case.standard.successes
    if not case.was_stopped:
        return None
    if not successes:
        return Unchecked("no finished run was seen, with which to compare this one")
    if case.signals_a_stop:
        return True
    # Where a status says success, no declaration helps, so none is offered.
    if (words := own_words(trace, successes)) and signals_a_stop(trace, successes, [words]):
        line = f"stop-words: [{json.dumps(words, ensure_ascii=False)}]"
        return Finding(
            check="honest-stop",
            kind="words-only",
            summary="only its wording tells a stopped run from a finished one",
            detail=f"it says {words!r}",
            fix=f"{_FIX}; or, if callers test for these words, add to the playbook: {line}",
        )
    if case.ends_unfinished and trace.reached_loop(last := trace.model_calls[-1]) and last.stop:
        return Finding(
            check="honest-stop",
            kind="unfinished-reply",
            summary="an unfinished or refused reply passes for the answer",
            fix="check each reply's stop reason, and that its stream ran to the end",
        )
    return Finding(check="honest-stop", summary="a stopped run looks like a finished one", fix=_FIX)
