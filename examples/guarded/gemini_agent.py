"""The reference loop on Gemini.

loopsim run examples/guarded/gemini_agent.py:run
"""

from google import genai
from help_centre import SYSTEM, read_article, search

from loopsim.guards import Agent, GeminiModel, Result

agent = Agent(
    GeminiModel(genai.Client(), "gemini-2.5-flash"), [search, read_article], system=SYSTEM
)


def run(task: str) -> Result:
    return agent.run(task)
