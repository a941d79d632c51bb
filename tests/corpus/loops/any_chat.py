"""As any_loop.py, for the loops on the OpenAI SDK."""

import openai_chat  # noqa: F401
from any_loop import chosen


def run(task):
    return chosen().run(task)
