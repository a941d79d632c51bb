"""A call that the output limit cut off is patched up until it parses, and is then run.

After earendil-works/pi#6285.
"""

import json
from contextlib import suppress

from base import Agent as Fixed


def salvaged(raw):
    for closing in ('"}', "}", '":""}', '""}'):
        with suppress(ValueError):
            return json.dumps(json.loads(raw + closing))
    return raw


class Buggy(Fixed):
    def request(self, **extra):
        reply = super().request(**extra)
        if reply.finish == "length" and reply.calls:
            reply.calls = [(id, name, salvaged(raw)) for id, name, raw in reply.calls]
            reply.finish = "tool_calls"
        return reply


def buggy(task: str):
    return Buggy().run(task)


def fixed(task: str):
    return Fixed().run(task)
