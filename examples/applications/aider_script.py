"""Starts aider as its own guide does."""

import os
import tempfile

from aider.coders import Coder
from aider.io import InputOutput
from aider.models import Model


def run(task, model="gpt-4o"):
    os.chdir(tempfile.mkdtemp())
    with open("greeting.py", "w") as f:
        f.write("print('hi')\n")
    coder = Coder.create(main_model=Model(model), fnames=["greeting.py"], io=InputOutput(yes=True))
    return coder.run(task)


def with_claude(task):
    """A reply that is cut off is continued, for as long as replies are cut off."""
    return run(task, "anthropic/claude-sonnet-4-5")
