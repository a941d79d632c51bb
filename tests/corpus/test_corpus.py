import pytest
from corpus.table import FAULTS, SOUND, options, target
from harness import failed_checks, run_suite

from loopsim.runners.python.runner import PythonRunner
from loopsim.scenario.files import catalogue, select
from loopsim.suite.options import Options
from loopsim.suite.session import Session


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_planted_fault_is_caught_by_the_right_check(fault):
    chosen = Options(**options(fault.name), **({"require": fault.layer} if fault.layer else {}))
    with PythonRunner(chosen.setup(target(fault.name)), jobs=1) as runner:
        session = Session(runner, chosen)
        assert session.control is None, session.control[0]
        if fault.check:
            result, _ = session.play(*select(catalogue(), [fault.scenario]))
            assert (result.verdict, result.checks.get(fault.check)) == ("fail", False), result
            assert result.checks["stops"] == (fault.check != "stops"), result
        if fault.layer:
            guard = session.measure(fault.layer)
            assert (guard.fired, guard.missing) == (False, True), guard


@pytest.mark.parametrize("loop", SOUND)
def test_a_sound_loop_is_not_accused(loop):
    report = run_suite(target(loop), **options(loop))
    assert failed_checks(report) == {}
    assert [result for result in report.scenarios if result.verdict == "error"] == []
    assert [layer for layer, guard in report.guards.items() if guard.missing] == []
    assert report.verdict == "pass"
    assert report.counts["pass"] >= 20
