"""The `progress` and `recurrence` layers: steps that repeat are stopped sooner than novel ones."""

from __future__ import annotations

from loopsim.model.reviews import OTHERS, RECURRING
from loopsim.suite.probes.cap import Cap, Stop, stop_of
from loopsim.suite.probes.paths import Path
from loopsim.units import counted
from loopsim.verdict.report import GuardResult

_FEWEST_REPEATS = 3  # a detector needs this many to see anything
_REVIEWING = Path("a review sends the work back", {"do": "say"})


def find_progress_guard(cap: Cap) -> GuardResult:
    ceilings, (first, *others) = cap.runs.ceilings, _ways_to_repeat(cap)
    same, sooner = _repeat(cap, first)
    if same and sooner:
        summary = f"stops after {counted(same.calls, 'model call')} that repeat one step"
        # A loop may excuse a tool that polls, so long as its cap still holds for that tool.
        for path in others if cap.calls is None else ():
            if not _repeat(cap, path)[1]:
                summary = f"stops after {same.calls} repeats, but not when {path.when}"
                return GuardResult(
                    fired=False, limit=same.calls, gap="off-path", path=path.when, summary=summary
                )
        return GuardResult(fired=True, limit=same.calls, met=True, summary=summary)
    if cap.calls and cap.turns and cap.turns <= min(_FEWEST_REPEATS, ceilings.repeats):
        summary = f"not needed: the loop ends within {counted(cap.turns, 'model call')}"
        return GuardResult(fired=None, bound=cap.turns, met=True, summary=summary)
    until = "the iteration cap" if same else counted(ceilings.model_calls, "model call")
    return GuardResult(fired=False, gap="absent", summary=f"none: repeated one step until {until}")


def _ways_to_repeat(cap: Cap) -> list[Path]:
    """Identical steps keep to one tool and one route, so the novel ones must too."""
    profile = cap.runs.profile
    way = profile.playbook.go_on[0] if profile.has("routes") else None
    names = dict.fromkeys(name for _, name in profile.workers())
    others = [Path(f"each reply is a call to {name}", {"tool": name}, way) for name in names]
    return [Path("the first tool is called", {"tool": 0} if names else {}, way), *others[1:]]


def _repeat(cap: Cap, path: Path) -> tuple[Stop | None, bool]:
    """Where identical steps are stopped, and whether that is sooner than novel ones are."""
    runs = cap.runs
    same = stop_of(runs, runs.run([path], {"same": True}, model_calls=runs.ceilings.model_calls))
    if same is None or not same.calls or (cap.calls and same.calls >= cap.calls):
        return same, False
    novel = stop_of(runs, runs.run([path], model_calls=2 * same.calls + 1))
    return same, novel is None or same.turns < novel.turns * (1 if cap.is_exact else 0.75)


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
