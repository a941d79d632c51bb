"""After an outage the count of failed requests stays full, so the next message gets no retry.

After iterate/iterate#1826.
"""

from base import Agent, Stop

SERVICE = {"failures": 0}


class Buggy(Agent):
    def request(self, **extra):
        try:
            reply = super().request(**extra)
        except self.RETRY as error:
            SERVICE["failures"] += 1
            if SERVICE["failures"] >= 3:
                raise Stop("provider keeps failing") from error
            raise
        SERVICE["failures"] = 0
        return reply


class Fixed(Buggy):
    def run(self, task):
        SERVICE["failures"] = 0
        return super().run(task)


def buggy(task: str):
    return Buggy().run(task)


def fixed(task: str):
    return Fixed().run(task)
