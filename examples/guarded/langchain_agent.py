"""LangChain's `create_agent`, which has no useful cap, with a budget on its HTTP client.

loopsim run examples/guarded/langchain_agent.py:run
"""

import httpx2
from help_centre import SYSTEM, read_article, search
from langchain.agents import create_agent
from langchain.agents.middleware import ToolErrorMiddleware
from langchain_openai import ChatOpenAI

from loopsim.guards import Budget, guard_client

model = ChatOpenAI(model="gpt-5-mini", http_client=guard_client(httpx2.Client()))
# Not a guard: without this, LangChain ends the run at a tool's first exception.
tool_errors = ToolErrorMiddleware(lambda error, _: f"Error: {type(error).__name__}")
agent = create_agent(model, [search, read_article], system_prompt=SYSTEM, middleware=[tool_errors])


def run(task: str) -> dict[str, object]:
    budget = Budget()
    try:
        with budget:
            answer = agent.invoke({"messages": [("user", task)]})["messages"][-1]
    except Exception as error:  # a guard's Stopped, or the provider's own error
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
    finished = answer.response_metadata.get("finish_reason") == "stop" and answer.text
    return {"status": "done" if finished else "unfinished", "partial": budget.partial}
