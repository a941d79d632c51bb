import json
from pathlib import Path

import pytest
from harness import cli, measure_guards

from loopsim import Report, UsageError, render, run
from loopsim.verdict.baseline import MAX_FILE_BYTES, Baseline
from loopsim.verdict.findings import Findings
from loopsim.verdict.report import GuardResult, Heading

DATA = Path(__file__).parent / "data"
STORED = DATA / "report-v1.json"
AGENT = f"{DATA / 'agent.py'}:run"
ENDLESS = "endless-tools/fresh-arguments"


def stored():
    return Baseline.load(STORED).reports[0]


def against(old, report, **changes):
    """The report that the same findings give under this baseline."""
    found = Findings(**{"scenarios": report.scenarios, "guards": report.guards, **changes})
    return found.report(Heading(report.target, has_own_baseline=True), Baseline([old]))


def test_a_version_1_report_still_opens_and_tolerates_itself():
    report = stored()
    assert (report.verdict, report.guards["time"].limit) == ("fail", 300)
    report = against(stored(), report)
    assert report.verdict == "pass"
    assert "known" in render(report, "html")


def test_only_the_documented_keys_are_needed(tmp_path):
    data = json.loads(STORED.read_text())
    data["guards"] = {n: {k: g[k] for k in ("fired", "limit")} for n, g in data["guards"].items()}
    keys = ("id", "pattern", "verdict", "checks")
    data["scenarios"] = [{key: each[key] for key in keys} for each in data["scenarios"]]
    (tmp_path / "b.json").write_text(json.dumps(data) + "\r\n", encoding="utf-8-sig")
    report = stored()
    report = against(Baseline.load(tmp_path / "b.json").reports[0], report)
    assert report.verdict == "pass"


def test_a_known_failure_is_tolerated_but_no_new_check_and_no_error(tmp_path):
    file = tmp_path / "baseline.json"

    def verdict(before, now):
        file.write_text(run(AGENT, k=ENDLESS, arg=before).to_json())
        return run(AGENT, k=ENDLESS, arg=now, baseline=file).verdict

    assert verdict({"keeps_work": False}, {"keeps_work": False}) == "pass"
    assert verdict({"keeps_work": False}, {"cap": 0}) == "fail"
    assert verdict({"crashes": True}, {"crashes": True}) == "error"


def test_a_failure_where_the_baseline_passed_or_had_nothing_is_new():
    for verdict in ("pass", "skip", "error", None):
        report, old = stored(), stored()
        if verdict:
            old.scenarios[0] = old.scenarios[0].model_copy(update={"verdict": verdict})
        else:
            del old.scenarios[0]
        report = against(old, report)
        assert (report.verdict, report.counts["fail"]) == ("fail", 1)


@pytest.mark.parametrize(
    ("arg", "regressions"),
    [
        ({"cap": 9, "seconds": 200}, {"iterations": "raised from 8 model calls to 9 model calls"}),
        ({"cap": 7, "seconds": 400}, {"time": "raised from 300 s to 400 s"}),
        ({}, {"time": "lost: in the baseline it stopped the run at 300 s"}),
    ],
)
def test_a_raised_limit_or_a_lost_guard_fails_even_if_it_is_not_required(arg, regressions):
    guards = measure_guards(AGENT, arg=arg, require="iterations,time")
    optional = {n: guard.model_copy(update={"required": False}) for n, guard in guards.items()}
    report = Report(target="agent.py:run", seed=0, guards=optional)
    report = against(stored(), report)
    assert {n: g.regression for n, g in report.guards.items() if g.regression} == regressions
    assert report.verdict == "fail"


@pytest.mark.parametrize(("bound", "verdict"), [(250, "pass"), (900, "fail")])
def test_a_guard_hidden_by_other_limits_is_lost_only_if_runs_may_be_longer(bound, verdict):
    report = stored()
    report.guards["time"] = GuardResult(fired=None, bound=bound, met=True, required=True)
    report = against(stored(), report)
    assert report.verdict == verdict


def test_a_known_control_failure_does_not_excuse_a_run_that_now_gets_no_further():
    report, old = stored(), stored()
    old.scenarios[0] = old.scenarios[0].model_copy(update={"id": "healthy/control"})
    report = against(old, report, scenarios=old.scenarios[:1], guards={}, stalled=True)
    assert report.verdict == "fail"


def test_a_baseline_without_guards_excuses_none():
    report, old = stored(), stored()
    old.guards.clear()
    report = against(old, report)
    assert report.verdict == "fail"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not JSON"),
        ("<testsuites/>", "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ("[]", "unknown format"),
        ('{"schema": 1, "target": "a", "seed": 0}', "unknown format"),
        ('{"schema": 1, "targets": [3]}', "unknown format"),
        ('{"schema": 1, "targets": []}', "unknown format"),
        ('{"schema": 2}', "has schema 2, and this loopsim reads schema 1"),
        ('{"schema": 1, "target": "a", "seed": 0, "guards": 1, "scenarios": []}', "at guards"),
        (None, "is larger than"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_is_no_report_is_refused(tmp_path, text, message):
    (tmp_path / "b.json").write_text(" " * (MAX_FILE_BYTES + 1) if text is None else text)
    with pytest.raises(UsageError, match=message):
        run(AGENT, baseline=tmp_path / "b.json")


def test_a_project_adopts_a_baseline_which_then_only_tightens(project):
    (project / "pyproject.toml").write_text("""
        [tool.loopsim]
        k = "fresh-arguments"
        baseline = "baseline.json"
        [tool.loopsim.targets]
        good = "agent.py:run"
        bad = { target = "agent.py:run", arg = { keeps_work = false } }
    """)

    def status(*arguments):
        return cli("run", *arguments, cwd=project).returncode

    assert status("--json", "baseline.json") == 1
    first = (project / "baseline.json").read_text()
    assert status() == 0
    # One target's known failure excuses no other's, and a worse or partial run is not saved.
    assert status("--arg", "keeps_work=false", "--json", "baseline.json") == 1
    assert status("good", "--json", "baseline.json") == 0
    assert (project / "baseline.json").read_text() == first
    assert status("--arg", "keeps_work=true", "--json", "baseline.json") == 0
    assert status("bad") == 1


def test_a_shared_baseline_does_not_excuse_another_file(project):
    (project / "other.py").write_text((project / "agent.py").read_text())
    (project / "pyproject.toml").write_text(f"[tool.loopsim]\nbaseline = '{STORED}'")
    arguments = "run", "other.py:run", "-k", "bad-key"
    assert cli(*arguments, cwd=project).returncode == 1
    assert cli(*arguments, "--baseline", STORED, cwd=project).returncode == 0
