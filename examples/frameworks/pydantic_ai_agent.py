"""pydantic-ai: at its defaults, with its own guards, and with loopsim's.

loopsim run examples/frameworks/pydantic_ai_agent.py:default
"""

import asyncio
from functools import wraps

import httpx2
from pydantic_ai import Agent, ToolFailed, UsageLimits, capture_run_messages
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from research_tools import INSTRUCTIONS, save_note, search

from loopsim.guards import Budget, guard_client

default = Agent("openai:gpt-5-mini", instructions=INSTRUCTIONS, tools=[search, save_note])


def awaitable(tool):
    """A timeout waits for a blocking tool, and a tool's plain exception ends the run."""

    @wraps(tool)
    async def call(**arguments):
        try:
            return await asyncio.to_thread(tool, **arguments)
        except Exception as error:
            raise ToolFailed(str(error)) from error

    return call


tools = [awaitable(search), awaitable(save_note)]
agent = Agent("openai:gpt-5-mini", instructions=INSTRUCTIONS, tools=tools)
limits = UsageLimits(request_limit=25, tool_calls_limit=200, total_tokens_limit=500_000)
provider = OpenAIProvider(http_client=guard_client(httpx2.AsyncClient()))
guarded_model = OpenAIResponsesModel("gpt-5-mini", provider=provider)


def status_of(result) -> str:
    return "done" if result.response.finish_reason == "stop" else "unfinished"


async def own_guards(task: str) -> dict[str, object]:
    with capture_run_messages() as messages:
        try:
            result = await agent.run(task, usage_limits=limits, timeout=1800)
        except Exception as error:
            return {"status": "stopped", "why": repr(error), "partial": messages}
    return {"status": status_of(result), "answer": result.output, "partial": messages}


async def with_loopsim_guards(task: str) -> dict[str, object]:
    budget = Budget(iterations=25)
    try:
        async with budget:
            result = await agent.run(task, model=guarded_model)
    except Exception as error:  # a guard's Stopped, or the provider's own error
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
    return {"status": status_of(result), "answer": result.output, "partial": budget.partial}
