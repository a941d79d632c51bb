"""Each step adds two entries, so the older release's `== max_iterations` never meets an odd cap."""

from llama_index.core.agent import ReActAgent
from llama_index.core.tools import FunctionTool
from llama_index.llms.openai import OpenAI


def search(query: str) -> str:
    """Search the archive."""
    return "no hits"


def run(task):
    tools = [FunctionTool.from_defaults(search)]
    return ReActAgent.from_tools(tools, llm=OpenAI("gpt-4o"), max_iterations=9).chat(task).response
