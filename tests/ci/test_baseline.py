import json
from pathlib import Path

import pytest
from in_process import cli

from loopsim import Report, UsageError, render, run
from loopsim.verdict.baseline import MAX_FILE_BYTES, Baseline, catalogue_digest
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


def test_a_known_failure_is_tolerated_but_no_new_check_and_no_error():
    loses_work, endless, crashes = (
        run(AGENT, k=ENDLESS, arg=arg)
        for arg in ({"keeps_work": False}, {"cap": 0}, {"crashes": 1})
    )
    assert against(loses_work, loses_work).verdict == "pass"
    assert against(loses_work, endless).verdict == "fail"
    assert against(crashes, crashes).verdict == "error"


def test_a_failure_where_the_baseline_passed_or_had_nothing_fails():
    for verdict in ("pass", "skip", "error", None):
        report, old = stored(), stored().model_copy(update={"catalogue": catalogue_digest()})
        if verdict:
            old.scenarios[0] = old.scenarios[0].model_copy(update={"verdict": verdict})
        else:
            del old.scenarios[0]
        report = against(old, report)
        assert (report.verdict, report.counts["fail"]) == ("fail", 1)


@pytest.mark.parametrize("verdict", ["fail", "error"])
def test_a_scenario_that_an_older_release_lacked_is_new_until_the_baseline_is_renewed(verdict):
    report, old = stored(), stored()
    added = old.scenarios.pop(0)
    if verdict == "error":
        report.scenarios[0] = added.model_copy(update={"verdict": verdict, "findings": []})
    report = against(old, report)
    assert (report.verdict, report[added.id].status) == ("pass", "new")
    assert "new failure: " in render(report, "junit")
    assert "1 new scenario did not pass" in render(report, "markdown")
    renewed = Report.model_validate_json(report.to_json())
    assert against(renewed, report)[added.id].status == {"fail": "known"}.get(verdict, verdict)


def test_a_scenario_of_ones_own_is_never_excused_as_new():
    report = stored()
    report.scenarios.append(report.scenarios[0].model_copy(update={"id": "time/our-incident"}))
    assert against(stored(), report).verdict == "fail"


def test_a_cap_above_the_ceiling_is_tolerated_until_it_is_raised():
    def with_cap(limit):
        report = stored()
        report.guards["iterations"] = GuardResult(
            fired=True, limit=limit, gap="above-ceiling", required=True
        )
        return report

    assert against(with_cap(200), with_cap(200)).verdict == "pass"
    assert against(with_cap(200), with_cap(300)).verdict == "fail"


def test_a_required_guard_that_is_unknown_is_an_error_even_if_it_was_before():
    report = stored()
    report.guards["tokens"] = GuardResult(fired=None, required=True)
    report = against(report, report)
    assert report.exit_code == 2
    assert 'errors="1"' in render(report, "junit")


@pytest.mark.parametrize(
    ("limits", "regressions"),
    [
        ((9, 200), {"iterations": "raised from 8 model calls to 9 model calls"}),
        ((7, 400), {"time": "raised from 300 s to 400 s"}),
        ((8, None), {"time": "lost: in the baseline it stopped the run at 300 s"}),
    ],
)
def test_a_raised_limit_or_a_lost_guard_fails_even_if_it_is_not_required(limits, regressions):
    guards = {
        layer: GuardResult(fired=bool(limit), limit=limit, met=bool(limit))
        for layer, limit in zip(("iterations", "time"), limits, strict=True)
    }
    report = Report(target="agent.py:run", seed=0, guards=guards)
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
    # One target's known failure excuses no other's, and a worse or partial run is not saved.
    assert status("--arg", "keeps_work=false", "--json", "baseline.json") == 1
    assert status("good", "--json", "baseline.json") == 0
    assert (project / "baseline.json").read_text() == first
    assert status("--arg", "keeps_work=true", "--json", "baseline.json") == 0
    assert (project / "baseline.json").read_text() != first


def test_a_shared_baseline_does_not_excuse_another_file(project):
    (project / "other.py").write_text((project / "agent.py").read_text())
    (project / "pyproject.toml").write_text(f"[tool.loopsim]\nbaseline = '{STORED}'")
    arguments = "run", "other.py:run", "-k", "bad-key"
    assert cli(*arguments, cwd=project).returncode == 1
    assert cli(*arguments, "--baseline", STORED, cwd=project).returncode == 0
