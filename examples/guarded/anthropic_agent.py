"""The reference loop on Anthropic Messages, with a task budget as advice to the model.

loopsim run examples/guarded/anthropic_agent.py:run
"""

from anthropic import Anthropic
from help_centre import SYSTEM, read_article, search

from loopsim.guards import Agent, AnthropicModel, Budget, Result

agent = Agent(AnthropicModel(Anthropic(), "claude-opus-4-7"), [search, read_article], system=SYSTEM)


def run(task: str) -> Result:
    return agent.run(task, Budget(advisory_tokens=100_000))
