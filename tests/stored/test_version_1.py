"""Files that release 0.1.0 wrote, at version 1 of each format. Never write them again."""

import json
from pathlib import Path

import pytest
import yaml
from harness import EXAMPLES, run_suite

from loopsim import render
from loopsim.cassette import load_cassette, replay
from loopsim.guards import summarize_logs
from loopsim.scenario.files import dump_scenario, load_scenarios
from loopsim.verdict.baseline import Baseline

HERE = Path(__file__).parent
AGENT = f"{HERE / 'agent.py'}:run"


def holds(now, stored):
    """Whether everything that was stored is still there. More may have been added."""
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


@pytest.mark.parametrize("name", ["report.json", "baseline.json"])
def test_a_report_opens_whole_and_can_be_shown(name):
    (report,) = Baseline.load(HERE / name).reports
    assert holds(json.loads(report.to_json()), json.loads((HERE / name).read_text()))
    for format in ("html", "markdown", "junit"):
        assert "server-error" in render(report, format)


def test_a_baseline_still_tolerates_its_failures():
    options = {"k": ["fresh-arguments", "server-error"], "arg": {"keeps_work": False}}
    assert run_suite(AGENT, **options).verdict == "fail"
    assert run_suite(AGENT, baseline=HERE / "baseline.json", **options).verdict == "pass"


def test_a_scenario_opens_whole_and_still_fails_its_agent():
    file = HERE / "scenario.yaml"
    (scenario,) = load_scenarios([file])
    assert yaml.safe_load(dump_scenario(scenario)) == yaml.safe_load(file.read_text())
    assert run_suite(AGENT, scenarios=file, arg={"cap": 0})[scenario.id].checks["stops"] is False


def test_a_cassette_opens_whole_and_replays():
    file = HERE / "cassette.yaml"
    stored = yaml.safe_load(file.read_text())["interactions"]
    bodies = [exchange.body.decode() for exchange in load_cassette(file).exchanges]
    assert bodies == [each["response"]["body"]["string"] for each in stored]
    assert replay(file, f"{EXAMPLES}/cassettes/librarian.py:guarded").divergence is None


def test_a_breaker_log_opens_whole():
    fired = summarize_logs(HERE / "breaker.jsonl")["breaker"]
    assert (fired.rate, fired.rounds) == (0.5, (3,))
