"""The older release forgets a tool's retries in a step that calls another tool."""

from pydantic_ai import Agent


def search(query: str) -> str:
    """Search the archive."""
    return "no hits"


def read(title: str) -> str:
    """Read one document."""
    return "empty"


agent = Agent("openai:gpt-4o", tools=[search, read])
