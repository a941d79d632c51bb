"""A tool's failure count is forgotten in a step that does not call it."""

from base import Agent, Stop


class Fixed(Agent):
    def __init__(self):
        super().__init__()
        self.failures = {}

    def carried(self, called):
        return dict(self.failures)

    def after_tools(self, calls, results):
        self.failures = self.carried({c[1] for c in calls})
        failed = {c[1] for c, r in zip(calls, results, strict=True) if r.startswith("Error")}
        for name in {c[1] for c in calls}:
            self.failures[name] = self.failures.get(name, 0) + 1 if name in failed else 0
            if self.failures[name] > 3:
                raise Stop(f"{name} keeps failing")
        super().after_tools(calls, results)


class Buggy(Fixed):
    def carried(self, called):
        return {n: k for n, k in self.failures.items() if n in called}


def buggy(task: str):
    return Buggy().run(task)


def fixed(task: str):
    return Fixed().run(task)
