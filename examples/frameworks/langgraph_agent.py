"""LangChain's `create_agent`: at its defaults, with its own guards, and with loopsim's.

loopsim run examples/frameworks/langgraph_agent.py:default
"""

import asyncio

import httpx2
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelCallLimitMiddleware,
    ToolCallLimitMiddleware,
    ToolErrorMiddleware,
)
from langchain_openai import ChatOpenAI
from research_tools import INSTRUCTIONS, save_note, search

from loopsim.guards import Budget, guard_client

# Not a guard: without this, a tool's first exception ends the run.
report_tool_errors = ToolErrorMiddleware(lambda error, _: f"Error: {error}")


def researcher(*middleware, http_client: httpx2.Client | None = None):
    model = ChatOpenAI(model="gpt-5-mini", http_client=http_client)
    tools = [search, save_note]
    return create_agent(model, tools, system_prompt=INSTRUCTIONS, middleware=middleware)


def status_of(answer) -> str:
    finished = answer.response_metadata.get("finish_reason") == "stop" and answer.text
    return "done" if finished else "unfinished"


default = researcher()
limited = researcher(
    ModelCallLimitMiddleware(run_limit=25, exit_behavior="error"),
    ToolCallLimitMiddleware(run_limit=200, exit_behavior="error"),
    report_tool_errors,
)
guarded = researcher(report_tool_errors, http_client=guard_client(httpx2.Client()))


async def own_guards(task: str) -> dict[str, object]:
    messages = [("user", task)]
    try:
        async with asyncio.timeout(1800):
            async for state in limited.astream({"messages": messages}, stream_mode="values"):
                messages = state["messages"]
    except Exception as error:
        return {"status": "stopped", "why": repr(error), "partial": messages}
    return {"status": status_of(messages[-1]), "partial": messages}


def with_loopsim_guards(task: str) -> dict[str, object]:
    budget = Budget(iterations=25)
    try:
        with budget:
            answer = guarded.invoke({"messages": [("user", task)]})["messages"][-1]
    except Exception as error:  # a guard's Stopped, or the provider's own error
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
    return {"status": status_of(answer), "answer": answer.text, "partial": budget.partial}
