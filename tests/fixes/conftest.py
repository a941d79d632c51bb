import shutil
from pathlib import Path

import pytest
from harness import session_for

from loopsim.suite.options import chosen_scenarios
from loopsim.verdict.report import Heading


@pytest.fixture
def loop(tmp_path):
    return Path(shutil.copy(Path(__file__).with_name("loops.py"), tmp_path))


@pytest.fixture(scope="session")
def short_suite():
    """The report of a suite that probes only the `require`d layers, and plays only `k`."""

    def play(target, **options):
        with session_for(target, **options) as session:
            found = session.findings()
            found.options, found.is_whole = session.options, True
            found.asked_for = chosen_scenarios(session.options)
            found.guards = {layer: session.measure(layer) for layer in session.options.require}
            for scenario in found.asked_for:
                found.add(*session.play(scenario))
        return found.report(Heading("loop"))

    return play
