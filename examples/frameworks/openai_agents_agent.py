"""The OpenAI Agents SDK: at its defaults, with its own guards, and with loopsim's.

loopsim run examples/frameworks/openai_agents_agent.py:default
"""

import asyncio

import httpx2
from agents import Agent, OpenAIResponsesModel, RunHooks, Runner, function_tool
from openai import AsyncOpenAI
from research_tools import INSTRUCTIONS, save_note, search

from loopsim.guards import Budget, guard_client

tools = [function_tool(search), function_tool(save_note)]
default = Agent(name="Researcher", instructions=INSTRUCTIONS, model="gpt-5-mini", tools=tools)

client = AsyncOpenAI(http_client=guard_client(httpx2.AsyncClient()))
guarded = default.clone(model=OpenAIResponsesModel("gpt-5-mini", client))


class KeepResults(RunHooks):
    """An error's `run_data` holds the work too, but a timeout or a provider's error has none."""

    def __init__(self) -> None:
        self.results: list[object] = []

    async def on_tool_end(self, context, agent, tool, result) -> None:
        self.results.append(result)


async def own_guards(task: str) -> dict[str, object]:
    hooks = KeepResults()
    try:
        async with asyncio.timeout(1800):
            answer = (await Runner.run(default, task, max_turns=25, hooks=hooks)).final_output
    except Exception as error:
        return {"status": "stopped", "why": repr(error), "partial": hooks.results}
    return {"status": "done" if answer else "empty", "answer": answer, "partial": hooks.results}


async def with_loopsim_guards(task: str) -> dict[str, object]:
    budget = Budget(iterations=25)
    try:
        async with budget:
            answer = (await Runner.run(guarded, task, max_turns=None)).final_output
    except Exception as error:  # a guard's Stopped, or the provider's own error
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
    return {"status": "done" if answer else "empty", "answer": answer, "partial": budget.partial}
