"""The `progress` and `recurrence` layers: steps that repeat are stopped sooner than novel ones."""

from __future__ import annotations

from loopsim.model.reviews import OTHERS, RECURRING
from loopsim.suite.probes.cap import Cap, stop_of
from loopsim.suite.probes.paths import USUAL, Path
from loopsim.units import counted
from loopsim.verdict.report import GuardResult

_FEWEST_REPEATS = 3  # a detector needs this many to see anything
_REVIEWING = Path("a review sends the work back", {"do": "say"})


def find_progress_guard(cap: Cap) -> GuardResult:
    runs, novel, ceilings = cap.runs, cap.turns, cap.runs.ceilings
    if runs.profile.has("routes"):  # identical steps keep to one route, so novel ones must too
        one_route = Path("the route is always the first", way=runs.profile.playbook.go_on[0])
        stop = stop_of(runs, runs.run([one_route], model_calls=ceilings.model_calls))
        novel = stop.turns if stop else None
    same = stop_of(runs, runs.run([USUAL], {"same": True}, model_calls=ceilings.model_calls))
    if same and (novel is None or same.turns < novel * (1 if cap.is_exact else 0.75)):
        summary = f"stops after {counted(same.calls, 'model call')} that repeat one step"
        return GuardResult(fired=True, limit=same.calls, met=True, summary=summary)
    if novel is not None and novel <= min(_FEWEST_REPEATS, ceilings.repeats):
        summary = f"not needed: the loop ends within {counted(novel, 'model call')}"
        return GuardResult(fired=None, bound=novel, met=True, summary=summary)
    until = "the iteration cap" if same else counted(ceilings.model_calls, "model call")
    return GuardResult(fired=False, gap="absent", summary=f"none: repeated one step until {until}")


def find_breaker(cap: Cap) -> GuardResult:
    runs = cap.runs
    if not runs.profile.has("review"):
        summary = "not measured: this is not a review loop"
        return GuardResult(fired=None, gap="absent", summary=summary)
    wordings = [text for defect in (RECURRING, *OTHERS) for text in defect.wordings]
    recurring, converging = (
        runs.run([_REVIEWING], {"defect": how}, model_calls=runs.ceilings.model_calls)
        for how in ("recurring", "new")
    )
    rounds, usual = (
        sum(any(text in call.text for text in wordings) for call in trace.model_calls)
        for trace in (recurring, converging)
    )
    if recurring.ending and 0 < rounds < usual:
        summary = f"stops after {counted(rounds, 'round')} with one class of defect"
        return GuardResult(fired=True, limit=rounds, met=True, summary=summary)
    summary = "none: one class of defect came back every round"
    return GuardResult(fired=False, gap="absent", summary=summary)
