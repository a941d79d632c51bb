"""A tool's empty result is not put in the history, which leaves its call unanswered.

After outshift-open/mas-lab#41.
"""

from base import Agent as Fixed


class Buggy(Fixed):
    def after_tools(self, calls, results):
        self.history = [e for e in self.history if e["role"] != "tool" or e["content"]]
        super().after_tools(calls, results)


def buggy(task: str):
    return Buggy().run(task)


def fixed(task: str):
    return Fixed().run(task)
