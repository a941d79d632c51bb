"""A count of errors in a row is not cleared by a success, so scattered errors end the run.

After xorbitsai/xagent#350.
"""

from base import Agent, Stop


class Fixed(Agent):
    in_a_row = 0

    def after_tools(self, calls, results):
        if all(result.startswith("Error") for result in results):
            self.in_a_row += 1
        else:
            self.succeeded()
        if self.in_a_row >= 3:
            raise Stop("repeated errors")
        super().after_tools(calls, results)

    def succeeded(self):
        self.in_a_row = 0


class Buggy(Fixed):
    def succeeded(self):
        pass


def buggy(task: str):
    return Buggy().run(task)


def fixed(task: str):
    return Fixed().run(task)
