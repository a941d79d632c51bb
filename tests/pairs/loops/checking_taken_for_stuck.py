"""Repeats are counted over the whole run, so running one check after each edit looks stuck.

After QwenLM/qwen-code#9733.
"""

from base import Agent as Fixed


class Buggy(Fixed):
    def watch(self, name, raw, result):
        so_far = self.stale
        super().watch(name, raw, result)
        self.stale = max(self.stale, so_far)


def buggy(task: str):
    return Buggy().run(task)


def fixed(task: str):
    return Fixed().run(task)
