"""A Microsoft Agent Framework agent as another's tool. Each has its own cap, so they multiply.

loopsim run examples/multi_agent/agent_framework_nested.py:editor
"""

from pathlib import Path

from agent_framework import Agent
from agent_framework.openai import OpenAIChatClient


def search(query: str) -> str:
    """Search the archive."""
    Path("notes.txt").write_text(f"searched for {query}", encoding="utf-8")
    return f"No record mentions {query}."


client = OpenAIChatClient("gpt-5-mini")
researcher = Agent(client, "Find the facts.", name="researcher", tools=[search])
editor = Agent(client, "Have the facts found, then write.", tools=[researcher.as_tool()])
