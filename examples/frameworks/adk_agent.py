"""Google ADK: at its defaults, with its own guards, and with loopsim's.

loopsim run examples/frameworks/adk_agent.py:default
"""

import asyncio
import math

import httpx2
from google import genai
from google.adk.agents import Agent
from google.adk.agents.run_config import RunConfig, ToolThreadPoolConfig
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.genai.types import HttpRetryOptions, UserContent
from research_tools import INSTRUCTIONS, save_note, search

from loopsim.guards import Budget, guard_client

MODEL = "gemini-2.5-flash"
PARTS = {"name": "researcher", "instruction": INSTRUCTIONS, "tools": [search, save_note]}
RETRY = HttpRetryOptions(attempts=3)  # by default the first error reply ends the run

default = Agent(model=MODEL, **PARTS)


def report_error(tool, args, tool_context, error):
    """Not a guard: without this, ADK ends the run at a tool's first exception."""
    return {"error": str(error)}


async def run(model, task: str, events: list, max_tokens=math.inf, **config) -> str:
    """Run the agent, keep its events, and say how the model ended."""
    runner = InMemoryRunner(Agent(model=model, on_tool_error_callback=report_error, **PARTS))
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="me")
    spent = 0
    async for event in runner.run_async(
        user_id="me",
        session_id=session.id,
        new_message=UserContent(task),
        # Otherwise a plain function runs on the event loop, where no deadline can reach it.
        run_config=RunConfig(tool_thread_pool_config=ToolThreadPoolConfig(), **config),
    ):
        events.append(event)
        spent += getattr(event.usage_metadata, "total_token_count", None) or 0
        if spent > max_tokens:
            return "stopped: too many tokens"
    last = events[-1]
    answered = last.finish_reason == "STOP" and last.content and last.content.parts[0].text
    return "done" if answered else "unfinished"


async def own_guards(task: str) -> dict[str, object]:
    events = []
    try:
        async with asyncio.timeout(1800):
            model = Gemini(model=MODEL, retry_options=RETRY)
            status = await run(model, task, events, max_tokens=500_000, max_llm_calls=25)
    except Exception as error:
        status = f"stopped: {error!r}"
    return {"status": status, "partial": [event.content for event in events]}


async def with_loopsim_guards(task: str) -> dict[str, object]:
    guarded = guard_client(httpx2.AsyncClient())
    client = genai.Client(http_options={"httpx_async_client": guarded, "retry_options": RETRY})
    events = []
    try:
        async with Budget(iterations=25):
            status = await run(Gemini(model=MODEL, client=client), task, events)
    except Exception as error:  # a guard's Stopped, or the provider's own error
        status = f"stopped: {error}"
    return {"status": status, "partial": [event.content for event in events]}
