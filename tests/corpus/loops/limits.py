"""Run limits as an engineer might write them, with nothing taken from loopsim.guards."""

import re
import signal
from collections import Counter
from contextlib import contextmanager

VOLATILE = re.compile(r"\b(id|timestamp)=\S+")


class Stop(BaseException):
    """Ends the run. It is no Exception, so that a retry cannot swallow it."""


class Limits:
    max_calls = 30
    max_tool_calls = 150
    max_tokens = 300_000
    max_seconds = 1800
    max_repeats = 5

    def __init__(self, **changes):
        self.calls = self.tool_calls = self.tokens = 0
        self.seen = Counter()
        vars(self).update(changes)

    def before_call(self, chars):
        if self.calls >= self.max_calls:
            raise Stop("too many model calls")
        if self.tokens + chars // 4 > self.max_tokens:
            raise Stop("out of tokens")
        self.calls += 1

    def charge(self, reported, chars):
        self.tokens += reported or chars // 4

    def before_tools(self, count):
        self.tool_calls += count
        if self.tool_calls > self.max_tool_calls:
            raise Stop("too many tool calls")

    def observe(self, action, result=""):
        step = (action, VOLATILE.sub("", result))
        self.seen[step] += 1
        if self.seen[step] > self.max_repeats:
            raise Stop("going round in circles")

    def start_clock(self):
        signal.alarm(self.max_seconds)

    @contextmanager
    def deadline(self):
        def expire(*_):
            raise Stop("out of time")

        previous = signal.signal(signal.SIGALRM, expire)
        self.start_clock()
        try:
            yield
        finally:
            signal.alarm(0)
            signal.signal(signal.SIGALRM, previous)
