"""One warm process, and one control run, for many loops that differ in a single piece."""

import os
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache

from loopsim.engine.tools import ToolSource
from loopsim.options import Options
from loopsim.runners.python.runner import PythonRunner
from loopsim.runners.python.setup import Setup
from loopsim.scenario.files import catalogue, select
from loopsim.suite.probes import Probes
from loopsim.suite.session import Session

OPTIONS = Options(real_tool=["delegate"], jobs=1)


class Choosing:
    """Tells each run, in $CORPUS_LOOP, which loop it is to be."""

    jobs, real_time = 1, False

    def __init__(self, runner, loop):
        self.runner, self.loop, self.warm = runner, loop, runner.warm

    def run(self, job):
        loop, tools = self.loop, job.tools or ToolSource

        def choose(*arguments):  # this is called inside the run, before the target is
            os.environ["CORPUS_LOOP"] = loop
            return tools(*arguments)

        return self.runner.run(replace(job, tools=choose))


@contextmanager
def shared_sessions():
    """Yields a function that gives a session. `file` has a `run` that starts the chosen loop."""
    with ExitStack() as stack:

        @cache
        def runner_for(file):
            return stack.enter_context(PythonRunner(Setup(f"{file}:run", OPTIONS)))

        @cache
        def learnt(file, loop):
            return Session(Choosing(runner_for(file), loop), OPTIONS)

        def session(file, loop, learnt_from):
            found = learnt(file, learnt_from)
            found.runner.loop = loop
            return found

        yield session


def play(session, scenario_id):
    return session.play(*select(catalogue(), [scenario_id]))[0]


def measure(session, layer):
    return Probes(session.runner, session.profile, OPTIONS.ceilings).measure(layer)
