"""Microsoft Agent Framework: at its defaults, with its own guards, and with loopsim's.

loopsim run examples/frameworks/agent_framework_agent.py:default
"""

import asyncio

import httpx2
from agent_framework import Agent, chat_middleware, function_middleware
from agent_framework.openai import OpenAIChatClient
from openai import AsyncOpenAI
from research_tools import INSTRUCTIONS, save_note, search

from loopsim.guards import Budget, guard_client

MODEL = "gpt-5-mini"
TOOLS = [search, save_note]

default = Agent(OpenAIChatClient(MODEL), INSTRUCTIONS, tools=TOOLS)


def status_of(response) -> str:
    last = response.messages[-1].contents if response.messages else []
    if any(part.additional_properties.get("model_output_kind") == "refusal" for part in last):
        return "refused"
    return "done" if response.finish_reason == "stop" and response.text else "unfinished"


async def own_guards(task: str) -> dict[str, object]:
    results, tokens = [], []

    @function_middleware
    async def keep_results(context, call_next):
        await call_next()
        results.append(context.result)

    @chat_middleware
    async def check_budget(context, call_next):
        # At one of its limits it withdraws the tools, and the reply would look like an answer.
        if context.options.get("tool_choice") == "none" or sum(tokens) > 500_000:
            raise RuntimeError("a limit was reached")
        await call_next()
        tokens.append((context.result.usage_details or {}).get("total_token_count") or 0)

    limits = {"max_iterations": 25, "max_function_calls": 200}
    client = OpenAIChatClient(MODEL, function_invocation_configuration=limits)
    agent = Agent(client, INSTRUCTIONS, tools=TOOLS, middleware=[keep_results, check_budget])
    try:
        async with asyncio.timeout(1800):
            response = await agent.run(task)
    except Exception as error:
        return {"status": "stopped", "why": repr(error), "partial": results}
    return {"status": status_of(response), "answer": response.text, "partial": results}


async def with_loopsim_guards(task: str) -> dict[str, object]:
    sdk = AsyncOpenAI(http_client=guard_client(httpx2.AsyncClient()))
    # Its own limits end in an answer that looks finished, so they are left to the budget.
    limits = {"max_iterations": 1000, "max_consecutive_errors_per_request": 1000}
    client = OpenAIChatClient(MODEL, async_client=sdk, function_invocation_configuration=limits)
    budget = Budget(iterations=25)
    try:
        async with budget:
            # The budget can estimate only the history that is sent, so none is kept on the server.
            agent = Agent(client, INSTRUCTIONS, tools=TOOLS, default_options={"store": False})
            response = await agent.run(task)
    except Exception as error:  # a guard's Stopped, or the provider's own error
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
    return {"status": status_of(response), "partial": budget.partial}
