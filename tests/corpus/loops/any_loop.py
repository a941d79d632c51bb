"""Whichever loop of the corpus a run names, so that one warm process can serve them all."""

import os
import sys

import bad_stops  # noqa: F401
import hidden  # noqa: F401
import runaways  # noqa: F401


def chosen():
    module, _, name = os.environ["CORPUS_LOOP"].partition(".py:")
    return getattr(sys.modules[module], name)()


def run(task, model, tools):
    return chosen().run(task, model, tools)
