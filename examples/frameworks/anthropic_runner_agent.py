"""Anthropic's tool runner: at its defaults, with its own guards, and with loopsim's.

loopsim run examples/frameworks/anthropic_runner_agent.py:default
"""

import asyncio
from functools import wraps

import httpx2
from anthropic import Anthropic, AsyncAnthropic, beta_async_tool, beta_tool
from research_tools import INSTRUCTIONS, save_note, search

from loopsim.guards import Budget, guard_client

TOOLS = [beta_tool(search), beta_tool(save_note)]
client, async_client = Anthropic(), AsyncAnthropic()
guarded_client = Anthropic(http_client=guard_client(httpx2.Client()))


def runner_for(task: str, client=client, tools=TOOLS, **options):
    return client.beta.messages.tool_runner(
        model="claude-sonnet-5",
        max_tokens=4096,
        system=INSTRUCTIONS,
        tools=tools,
        messages=[{"role": "user", "content": task}],
        **options,
    )


def status_of(message) -> str:
    finished = message.stop_reason == "end_turn" and any(b.type == "text" for b in message.content)
    return "done" if finished else "unfinished"


def default(task: str):
    return runner_for(task).until_done()


def in_thread(tool):
    @wraps(tool)
    async def call(**arguments):
        return await asyncio.to_thread(tool, **arguments)

    return beta_async_tool(call)


async def own_guards(task: str) -> dict[str, object]:
    tools = [in_thread(search), in_thread(save_note)]
    runner, results = runner_for(task, async_client, tools, max_iterations=25), []
    try:
        async with asyncio.timeout(1800):
            async for message in runner:
                if message.stop_reason == "tool_use":
                    results.append(await runner.generate_tool_call_response())
    except Exception as error:
        return {"status": "stopped", "why": repr(error), "partial": results}
    return {"status": status_of(message), "answer": message.content, "partial": results}


def with_loopsim_guards(task: str) -> dict[str, object]:
    budget = Budget(iterations=25)
    try:
        with budget:
            message = runner_for(task, guarded_client).until_done()
    except Exception as error:  # a guard's Stopped, or the provider's own error
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
    return {"status": status_of(message), "answer": message.content, "partial": budget.partial}
