"""The reference loop on OpenAI Chat Completions.

loopsim run examples/guarded/chat_agent.py:run
"""

from help_centre import SYSTEM, read_article, search
from openai import OpenAI

from loopsim.guards import Agent, ChatModel, Result

agent = Agent(ChatModel(OpenAI(), "gpt-5-mini"), [search, read_article], system=SYSTEM)


def run(task: str) -> Result:
    return agent.run(task)
