"""The reference loop on OpenAI Responses.

loopsim run examples/guarded/responses_agent.py:run
"""

from help_centre import SYSTEM, read_article, search
from openai import OpenAI

from loopsim.guards import Agent, ResponsesModel, Result

agent = Agent(ResponsesModel(OpenAI(), "gpt-5-mini"), [search, read_article], system=SYSTEM)


def run(task: str) -> Result:
    return agent.run(task)
