"""What the tests share: running the suite, and running the command."""

import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

from loopsim.api import open_session, run_plan
from loopsim.config import Plan
from loopsim.scenario.schema import Scenario

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"


def run_suite(target, *, play=None, **options):
    """The report for a target, with the options of `loopsim run` by their Python names."""
    return run_plan(Plan.of(target, options), scenarios=play)


@contextmanager
def session_for(target, **options):
    """A target whose control run is done."""
    with open_session(Plan.of(target, options)) as start:
        yield start()


def measure_guards(target, **options):
    """Only the guard probes, by layer."""
    with session_for(target, **options) as session:
        assert session.drivable, session.control[0].reason
        return {layer: session.measure(layer) for layer in session.options.require}


def play(target, cycle, *, opening=("work", "work"), options=None, **fields):
    """The result and trace of one scenario that is written on the spot."""
    scenario = Scenario(version=1, id="test/case", opening=opening, cycle=cycle, **fields)
    report = run_suite(target, play=[scenario], **(options or {}))
    result = report.scenarios[-1]
    return result, report.traces[result.id]


def write_agent(folder, source, name="agent.py"):
    file = Path(folder) / name
    file.write_text(textwrap.dedent(source), encoding="utf-8")
    return file


def cli(*arguments, cwd=ROOT, **options):
    command = [sys.executable, "-m", "loopsim", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False, **options)


def failed_checks(report):
    """For each check that failed anywhere, the scenarios in which it did."""
    failed = {}
    for result in report.scenarios:
        for finding in result.findings:
            failed.setdefault(finding.check, []).append(result.id)
    return failed
