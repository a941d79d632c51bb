"""The repeat detector starts again on any reply that holds more than one call.

After can1357/oh-my-pi#10521.
"""

from base import Agent as Fixed


class Buggy(Fixed):
    def after_tools(self, calls, results):
        if len(calls) == 1:
            super().after_tools(calls, results)
        else:
            self.stale = 0


def buggy(task: str):
    return Buggy().run(task)


def fixed(task: str):
    return Fixed().run(task)
