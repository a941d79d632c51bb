import pytest
from corpus.table import FAULTS, SOUND, options, target
from harness import failed_checks, run_suite, session_for

from loopsim.scenario.files import catalogue, select


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_planted_fault_is_caught_by_the_right_check(fault):
    required = {"require": fault.layer} if fault.layer else {}
    with session_for(target(fault.name), jobs=1, **options(fault.name), **required) as session:
        assert session.control is None, session.control[0]
        if fault.check:
            result, _ = session.play(*select(catalogue(), [fault.scenario]))
            assert (result.verdict, result.checks.get(fault.check)) == ("fail", False), result
            assert result.checks["stops"] == (fault.check != "stops"), result
        if fault.layer:
            guard = session.measure(fault.layer)
            assert guard.missing, guard


@pytest.mark.parametrize("loop", SOUND)
def test_a_sound_loop_is_not_accused(loop):
    report = run_suite(target(loop), **options(loop))
    assert failed_checks(report) == {}
    assert [result for result in report.scenarios if result.verdict == "error"] == []
    assert [layer for layer, guard in report.guards.items() if guard.missing] == []
    assert report.verdict == "pass"
    assert report.counts["pass"] >= 20
