"""A count of zero is read as no count yet, so the count never leaves zero.

After mastra-ai/mastra#9762.
"""

from base import Agent, Stop


class Fixed(Agent):
    step = None

    def previous_step(self):
        return -1 if self.step is None else self.step

    def count_call(self):
        self.step = self.previous_step() + 1
        if self.step >= self.MAX_CALLS:
            raise Stop("call cap")


class Buggy(Fixed):
    def previous_step(self):
        return self.step or -1


def buggy(task: str):
    return Buggy().run(task)


def fixed(task: str):
    return Fixed().run(task)
