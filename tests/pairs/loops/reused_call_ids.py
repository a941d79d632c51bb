"""A call is left out of the history if an earlier round used its id, and its result is orphaned.

After open-webui/open-webui#28305. Some compatible providers number the calls of each reply anew.
"""

from base import Agent as Fixed


class Buggy(Fixed):
    def after_tools(self, calls, results):
        *earlier, latest = [entry for entry in self.history if entry.get("tool_calls")]
        used = {call["id"] for entry in earlier for call in entry["tool_calls"]}
        if all(call["id"] in used for call in latest["tool_calls"]):
            self.history = [entry for entry in self.history if entry is not latest]
        super().after_tools(calls, results)


def buggy(task: str):
    return Buggy().run(task)


def fixed(task: str):
    return Fixed().run(task)
