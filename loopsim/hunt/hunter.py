"""One hunt, from the control run to the report."""

from __future__ import annotations

import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

from loopsim.hunt.attempt import Attempt
from loopsim.hunt.moves import GOALS, Move
from loopsim.hunt.report import Found, HuntReport, Worst
from loopsim.hunt.search import Search
from loopsim.hunt.trials import Halted, Trial, Trials
from loopsim.suite.schedule import OnProgress
from loopsim.suite.session import Session
from loopsim.units import counted
from loopsim.verdict.report import Check, Finding, ScenarioResult

BUDGET = 360
FRAMEWORK_BUDGET = 200  # each of their runs takes several times as long
_ANSWERS = Attempt((Move("an ordinary final answer", {"do": "finish"}),), opening=())


def hunt(
    session: Session, target: str, budget: int | None, time_limit: float, on_progress: OnProgress
) -> HuntReport:
    profile = session.profile
    budget = budget or (FRAMEWORK_BUDGET if profile.started.framework else BUDGET)
    report = HuntReport(
        target=target,
        seed=session.options.seed,
        budget=budget,
        loop=profile.facts(),
        notes=list(profile.notes),
    )
    if session.drivable:
        _search(session, report, time_limit, on_progress)
    if session.control:
        _add_control(report, session.control[0])
    incomplete = report.errors or report.cut_short or not report.runs
    report.verdict = "found" if report.findings else "error" if incomplete else "nothing-found"
    return report


def _search(
    session: Session, report: HuntReport, time_limit: float, on_progress: OnProgress
) -> None:
    costs: list[float] = []
    kinds: set[object] = set()

    def show(trial: Trial) -> None:
        costs.append(trial.cost)
        kinds.update(trial.findings)
        done = min(report.budget, round(sum(costs)))
        on_progress(done, report.budget, f"{counted(len(kinds), 'finding')} so far")

    trials = Trials(session, show)
    # Threads beyond the runner's keep it busy while Hypothesis thinks.
    pool = ThreadPoolExecutor(session.runner.jobs + 2)
    search = Search(trials, pool, report.budget)
    backstop = threading.Timer(time_limit, trials.halt.set)
    backstop.start()
    try:
        search.run()
    except Halted:
        pass
    except KeyboardInterrupt:
        report.cut_short = "interrupt"
    finally:
        backstop.cancel()
        if trials.halt.is_set():
            report.cut_short = report.cut_short or "time-limit"
        trials.halt.set()
        pool.shutdown(wait=False, cancel_futures=True)
    for kind, trial in sorted(trials.smallest().items(), key=_calls_first):
        found = _found(trial.attempt, trial.findings[kind], trial.result)
        found.shrunk = (kind, trial.attempt) in search.shrunk
        report.findings.append(found)
    _add_totals(report, trials.all)


def _calls_first(item: tuple[tuple[str, str], Trial]) -> tuple[int, int, str]:
    (check, summary), trial = item
    goal = trial.overran or "calls"
    return get_args(Check).index(check), 2 * GOALS.index(goal) + (not trial.overran), summary


def _found(attempt: Attempt, finding: Finding, result: ScenarioResult) -> Found:
    subject = "the loop " if finding.check == "stops" else ""
    detail = f" ({finding.detail})" if finding.detail else ""
    explanation = f"Given {attempt}, {subject}{finding.summary}{detail}."
    # Named for what it holds, so that hunts can share a folder.
    id = f"hunt/{finding.check}-{zlib.crc32(explanation.encode(errors='replace')):08x}"
    return Found(
        check=finding.check,
        summary=finding.summary,
        explanation=explanation,
        where=finding.where,
        fix=finding.fix,
        scenario=attempt.scenario(id, why=explanation),
        result=result.model_copy(update={"id": id}),
    )


def _add_control(report: HuntReport, result: ScenarioResult) -> None:
    if result.verdict == "error":
        report.errors.append(result.reason)
    known = {found.summary for found in report.findings}
    report.findings[:0] = [
        _found(_ANSWERS, finding, result)
        for finding in result.findings
        if finding.summary not in known
    ]


def _add_totals(report: HuntReport, trials: list[Trial]) -> None:
    ran = [trial for trial in trials if trial.cost]
    report.runs = len(ran)
    report.model_calls = sum(trial.result.model_calls for trial in ran)
    report.virtual_seconds = round(sum(trial.result.virtual_seconds for trial in ran), 3)
    report.errors = sorted({trial.problem for trial in trials if trial.problem})
    for goal in GOALS if ran else ():
        amounts = [trial.used(goal) for trial in ran]
        worst = ran[amounts.index(max(amounts))]
        report.worst[goal] = Worst(amount=max(amounts), title=str(worst.attempt))
