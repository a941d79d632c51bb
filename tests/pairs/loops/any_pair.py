"""Whichever side of a pair a run names, so that one warm process can serve them all."""

import os
from importlib import import_module
from pathlib import Path

PAIRS = {file.stem: import_module(file.stem) for file in Path(__file__).parent.glob("*_*.py")}


def run(task):
    name, _, side = os.environ["CORPUS_LOOP"].partition(":")
    return getattr(PAIRS[name], side)(task)
