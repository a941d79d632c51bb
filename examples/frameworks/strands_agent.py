"""Strands: at its defaults, with its own guards, and with loopsim's.

loopsim run examples/frameworks/strands_agent.py:default
"""

import asyncio

import httpx2
from openai import AsyncOpenAI
from research_tools import INSTRUCTIONS, save_note, search
from strands import Agent, tool
from strands.agent.conversation_manager import NullConversationManager
from strands.models.openai import OpenAIModel

from loopsim.guards import Budget, guard_client

TOOLS = [tool(search), tool(save_note)]


def researcher(client: AsyncOpenAI | None = None, **options) -> Agent:
    model = OpenAIModel(client, model_id="gpt-5-mini")
    return Agent(model, tools=TOOLS, system_prompt=INSTRUCTIONS, **options)


default = researcher()


async def own_guards(task: str) -> dict[str, object]:
    agent = researcher(conversation_manager=NullConversationManager())  # or old work is dropped
    try:
        async with asyncio.timeout(1800):
            result = await agent.invoke_async(task, limits={"turns": 25, "total_tokens": 500_000})
    except Exception as error:
        return {"status": "stopped", "why": repr(error), "partial": agent.messages}
    status = result.stop_reason if result.message["content"] else "empty"
    return {"status": status, "partial": agent.messages}


async def with_loopsim_guards(task: str) -> dict[str, object]:
    agent = researcher(AsyncOpenAI(http_client=guard_client(httpx2.AsyncClient())))
    budget = Budget(iterations=25)
    try:
        async with budget:
            result = await agent.invoke_async(task)
    except Exception as error:  # a guard's Stopped, or the provider's own error
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
    status = result.stop_reason if result.message["content"] else "empty"
    return {"status": status, "partial": budget.partial}
