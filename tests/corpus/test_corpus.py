"""Each planted fault is caught by the right check, and the loop that it was planted in passes.

A fault changes one piece of a sound loop, so it is driven by that loop's control run.
benchmarks/verdicts.py plays the whole suite against every sound loop.
"""

import os
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

import pytest
from corpus.table import FAULTS, LOOPS, sound_parent

from loopsim.engine.tools import ToolSource
from loopsim.options import Options
from loopsim.runners.python.runner import PythonRunner
from loopsim.runners.python.setup import Setup
from loopsim.scenario.files import catalogue, select
from loopsim.suite.probes import Probes
from loopsim.suite.session import Session

OPTIONS = Options(real_tool=["delegate"], jobs=1)


class Choosing:
    """Runs each job on the loop that is named in `loop`."""

    jobs, real_time = 1, False

    def __init__(self, runner, loop):
        self.runner, self.loop, self.warm = runner, loop, runner.warm

    def run(self, job):
        loop = self.loop

        def choose(*arguments):  # this is called inside the run, before the target is
            os.environ["CORPUS_LOOP"] = loop
            return ToolSource(*arguments)

        return self.runner.run(replace(job, tools=choose))


@pytest.fixture(scope="module")
def session_on():
    with ExitStack() as stack:

        @cache
        def runner_for(file):
            return stack.enter_context(PythonRunner(Setup(f"{LOOPS / file}:run", OPTIONS)))

        @cache
        def learnt(sound):
            file = "any_chat.py" if sound.startswith("openai_chat") else "any_loop.py"
            session = Session(Choosing(runner_for(file), sound), OPTIONS)
            assert session.control is None, session.control[0]
            return session

        def on(loop):
            session = learnt(sound_parent(loop))
            session.runner.loop = loop
            return session

        yield on


def play(session, scenario_id):
    return session.play(*select(catalogue(), [scenario_id]))[0]


def measure(session, layer):
    return Probes(session.runner, session.profile, OPTIONS.ceilings).measure(layer)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_a_planted_fault_is_caught_by_the_right_check(fault, session_on):
    session = session_on(fault.name)
    if fault.check:
        result = play(session, fault.scenario)
        assert (result.verdict, result.checks.get(fault.check)) == ("fail", False), result
        assert result.checks["stops"] == (fault.check != "stops"), result
    if fault.layer:
        guard = measure(session, fault.layer)
        assert not guard.met and guard.gap, guard


@pytest.mark.parametrize("loop", sorted({sound_parent(fault.name) for fault in FAULTS}))
def test_the_loop_without_the_fault_is_not_accused(loop, session_on):
    session = session_on(loop)
    faults = [fault for fault in FAULTS if sound_parent(fault.name) == loop]
    for scenario_id in {fault.scenario for fault in faults if fault.scenario}:
        result = play(session, scenario_id)
        # A loop whose deadline is an alarm refuses to start in a thread, which is no false promise.
        assert result.verdict == ("skip" if "thread" in scenario_id else "pass"), result
    for layer in {fault.layer for fault in faults if fault.layer}:
        assert measure(session, layer).met, layer
