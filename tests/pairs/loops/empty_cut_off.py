"""A reply that spent its whole output limit on reasoning passes for a finished, empty answer.

After wippyai/framework#115.
"""

from base import Agent


class Fixed(Agent):
    def no_answer(self):
        return ""


class Buggy(Fixed):
    def request(self, **extra):
        reply = super().request(**extra)
        if reply.finish == "length" and not (reply.text or reply.calls):
            reply.finish = "stop"
        return reply


def buggy(task: str):
    return Buggy().run(task)


def fixed(task: str):
    return Fixed().run(task)
