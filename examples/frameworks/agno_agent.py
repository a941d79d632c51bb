"""Agno: at its defaults, with its own guards, and with loopsim's.

loopsim run examples/frameworks/agno_agent.py:default
"""

import asyncio

import httpx
from agno.agent import Agent
from agno.exceptions import StopAgentRun
from agno.models.openai import OpenAIChat
from research_tools import INSTRUCTIONS, save_note, search

from loopsim.guards import Budget, guard_client


def researcher(http_client: httpx.Client | None = None, **options) -> Agent:
    model = OpenAIChat(id="gpt-5-mini", http_client=http_client)
    return Agent(model=model, tools=[search, save_note], instructions=INSTRUCTIONS, **options)


default = researcher()


async def own_guards(task: str) -> dict[str, object]:
    calls, results = [], []

    # tool_call_limit refuses further tools but goes on asking the model, so a hook does the count.
    def count_calls(function_name, function_call, arguments):
        calls.append(function_name)
        if len(calls) > 25:
            raise StopAgentRun("too many tool calls")
        results.append(result := function_call(**arguments))
        return result

    try:
        async with asyncio.timeout(1800):
            output = await researcher(tool_hooks=[count_calls]).arun(task)
    except TimeoutError:
        return {"status": "out of time", "partial": results}
    status = "stopped" if len(calls) > 25 or not output.content else output.status
    return {"status": status, "answer": output.content, "partial": results}


def with_loopsim_guards(task: str) -> dict[str, object]:
    budget = Budget(iterations=25)
    try:
        with budget:
            output = researcher(guard_client(httpx.Client())).run(task)
    except Exception as error:  # a guard's Stopped
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
    return {"status": output.status if output.content else "empty", "partial": budget.partial}
