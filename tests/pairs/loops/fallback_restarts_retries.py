"""Falling back to another model starts the attempts again, and the two fall back on each other.

After google-gemini/gemini-cli#28339.
"""

import openai
from base import Agent, Stop


class Fixed(Agent):
    fallbacks = 1

    def send(self, **extra):
        self.throttled = False
        try:
            return super().send(**extra)
        except openai.RateLimitError:
            self.throttled = True
            raise

    def ask(self, **extra):
        while True:
            try:
                return super().ask(**extra)
            except Stop as stop:
                if "failing" not in str(stop) or not self.throttled or self.fallbacks <= 0:
                    raise
                self.fall_back()

    def fall_back(self):
        self.model = "gpt-5" if self.model == "gpt-5-mini" else "gpt-5-mini"
        self.fallbacks -= 1


class Buggy(Fixed):
    def fall_back(self):
        super().fall_back()
        self.fallbacks, self.calls = 1, self.calls - 4


def buggy(task: str):
    return Buggy().run(task)


def fixed(task: str):
    return Fixed().run(task)
