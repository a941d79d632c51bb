import pytest
from corpus.table import FAULTS, SOUND, options, target
from harness import failed_checks, measure_guards, run_suite


def name(fault):
    return fault.name


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if fault.check], ids=name)
def test_a_planted_fault_fails_its_check(fault):
    report = run_suite(target(fault.name), k=fault.scenario, jobs=1, **options(fault.name))
    result = report[fault.scenario]
    assert result.checks.get(fault.check) is False, result
    assert result.verdict == "fail"
    if fault.check != "stops":
        assert result.checks.get("stops", True), result


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if fault.layer], ids=name)
def test_a_guard_that_does_not_hold_is_missing(fault):
    guard = measure_guards(target(fault.name), require=fault.layer, jobs=1)[fault.layer]
    assert guard.fired is False, guard
    assert guard.missing


@pytest.mark.parametrize("loop", SOUND)
def test_a_sound_loop_is_not_accused(loop):
    report = run_suite(target(loop), **options(loop))
    assert failed_checks(report) == {}
    assert [result for result in report.scenarios if result.verdict == "error"] == []
    assert [layer for layer, guard in report.guards.items() if guard.missing] == []
    assert report.verdict == "pass"
    assert report.counts["pass"] >= 20
