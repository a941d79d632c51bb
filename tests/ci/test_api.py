import subprocess
import sys

import pytest

import loopsim


def test_importing_the_package_loads_nothing_else():
    code = "import sys, loopsim; print([m for m in sys.modules if m.startswith('loopsim.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_every_export_exists():
    assert all(getattr(loopsim, name) for name in loopsim.__all__)


def test_a_scenario_may_be_a_function(project):
    @loopsim.scripted("time/slower-and-slower")
    def slower(request, turn):
        return loopsim.Step(seconds=100 * (turn + 1), tool_seconds=0)

    assert isinstance(slower, loopsim.Scenario)
    played = loopsim.play("agent.py:run", slower, arg={"seconds": 250, "says": "late"})
    assert (played.outcome.done, played.outcome.reason) == (False, "late")
    assert played.trace.seconds == pytest.approx(300, abs=1)


def test_run_project_runs_the_named_targets(project, monkeypatch):
    (project / "pyproject.toml").write_text("[tool.loopsim.targets]\na = 'agent:run'\nb = 'b.py'")
    monkeypatch.chdir(project.parent)
    (report,) = loopsim.run_project("a", folder=project, k="direct-answer")
    assert (report.name, report.verdict) == ("a", "pass")


@pytest.mark.parametrize(
    ("scenario", "settings", "message"),
    [
        ("same-call", {"max_call": 3}, "unknown option 'max_call'. Did you mean 'max_calls'"),
        ("same-call", {"seed": "1"}, "seed should be an integer"),
        ("time", {}, r"matches \d+ scenarios"),
        ("time/hung-modle", {}, "Did you mean 'time/hung-model'"),
        ("same-call", {"arg": {"crashes": True}}, "could not be played.*RuntimeError"),
    ],
)
def test_what_cannot_be_played_raises(project, scenario, settings, message):
    with pytest.raises(loopsim.UsageError, match=message):
        loopsim.play("agent.py:run", scenario, **settings)
