"""AutoGen: at its defaults, with its own guards, and with loopsim's.

loopsim run examples/frameworks/autogen_agent.py:default
"""

import asyncio

import httpx2
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import TextMessageTermination, TokenUsageTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core import CancellationToken
from autogen_ext.models.openai import OpenAIChatCompletionClient
from research_tools import INSTRUCTIONS, save_note, search

from loopsim.guards import Budget, guard_client

MODEL = "gpt-5-mini"


class StrictClient(OpenAIChatCompletionClient):
    """An agent drops the finish reason, and would take a cut-off or empty reply for an answer."""

    async def create(self, *args, **options):
        result = await super().create(*args, **options)
        if result.finish_reason in ("length", "content_filter") or not result.content:
            raise RuntimeError(f"no complete reply ({result.finish_reason})")
        return result


def researcher(model: OpenAIChatCompletionClient, **options) -> AssistantAgent:
    return AssistantAgent(
        "researcher", model, tools=[search, save_note], system_message=INSTRUCTIONS, **options
    )


# It makes one model call, and hands back the tools' results as its answer.
default = researcher(OpenAIChatCompletionClient(model=MODEL))


async def own_guards(task: str) -> dict[str, object]:
    # A team of one makes each model call a turn, so the conditions are checked after every call.
    answered = TextMessageTermination("researcher")
    limits = answered | TokenUsageTermination(max_total_token=500_000)
    agent = researcher(StrictClient(model=MODEL))
    team = RoundRobinGroupChat([agent], termination_condition=limits, max_turns=25)
    token, seen = CancellationToken(), []

    async def collect():
        async for item in team.run_stream(task=task, cancellation_token=token):
            seen.append(item)

    # A team that is cancelled during a tool never returns, so it is not awaited past the deadline.
    running = asyncio.create_task(collect())
    await asyncio.wait([running], timeout=1800)
    if not running.done() or running.exception():
        why = repr(running.exception()) if running.done() else "out of time"
        token.cancel()
        return {"status": "stopped", "why": why, "partial": seen}
    return {"status": seen[-1].stop_reason, "partial": seen[-1].messages}


async def with_loopsim_guards(task: str) -> dict[str, object]:
    model = StrictClient(model=MODEL, http_client=guard_client(httpx2.AsyncClient()))
    agent = researcher(model, max_tool_iterations=1000)
    budget = Budget(iterations=25)
    try:
        async with budget:
            result = await agent.run(task=task)
    except Exception as error:  # a guard's Stopped, or the provider's own error
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
    return {"status": "done", "answer": result.messages[-1].to_text()}
