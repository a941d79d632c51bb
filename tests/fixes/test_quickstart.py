"""The first report that a user sees, and the edit that turns it green."""

import json

from harness import EXAMPLES
from in_process import cli


def test_the_report_fits_one_screen_and_its_fixes_turn_it_green(tmp_path):
    done = cli("run", "examples/quickstart/support_agent.py:run", "--json", tmp_path / "r.json")
    lines = done.stdout.splitlines()
    assert (done.returncode, len(lines) <= 40, max(map(len, lines)) <= 100) == (1, True, True)
    assert "sealed" in lines[0]
    assert lines[1].startswith("Worst case of one run: unbounded calls, unbounded time, $")
    assert "iterations   stops at 10" in done.stderr  # as soon as it was known

    report = json.loads((tmp_path / "r.json").read_text())
    failed = {each["id"] for each in report["scenarios"] if each["verdict"] == "fail"}
    assert {id for cause in report["causes"] for id in cause["scenarios"]} == failed
    worst = report["causes"][0]
    assert worst["scenarios"][0] == "unbounded-retry/server-error"
    assert worst["fix"].startswith("the cap of 10 model calls is not on the path of retries")

    mended = EXAMPLES / "quickstart/mended_agent.py"
    assert set(worst["code"].splitlines()) <= set(mended.read_text().splitlines())
    done = cli("run", f"{mended}:run", "--max-dollars", 2)
    assert done.returncode == 0, done.stdout
    assert "Worst case of one run: 50 model calls" in done.stdout
