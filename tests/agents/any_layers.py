"""layered.py, with whichever limits a run names, so that one warm process can serve them all."""

import json
import os

import layered


async def run(task, model, tools):
    return await layered.run(task, model, tools, **json.loads(os.environ["CORPUS_LOOP"]))
