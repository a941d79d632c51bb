"""Starts Deep Agents as its own guide does."""

from deepagents import create_deep_agent


def internet_search(query: str) -> str:
    """Run a web search"""
    return "results for " + query


agent = create_deep_agent(
    model="anthropic:claude-sonnet-4-5",
    tools=[internet_search],
    system_prompt="You are a research assistant.",
)
