"""google-genai's automatic function calling: at its defaults, with its own guards, and loopsim's.

loopsim run examples/frameworks/genai_agent.py:default
"""

import asyncio

import httpx2
from google import genai
from research_tools import INSTRUCTIONS, save_note, search

from loopsim.guards import Budget, guard_client

MODEL = "gemini-3-flash"
config = {"system_instruction": INSTRUCTIONS, "tools": [search, save_note]}
client = genai.Client()
default = client.chats.create(model=MODEL, config=config)

retries = {"retry_options": {"attempts": 3}}  # not a guard: it does not retry unless asked
retrying_client = genai.Client(http_options=retries)
guarded_client = genai.Client(
    http_options={**retries, "httpx_client": guard_client(httpx2.Client())}
)


def status_of(reply) -> str:
    finished = reply.candidates and reply.candidates[0].finish_reason == "STOP"
    return "done" if finished and not reply.function_calls and reply.text else "unfinished"


async def own_guards(task: str) -> dict[str, object]:
    limits = {
        "automatic_function_calling": {"maximum_remote_calls": 25},
        "automatic_continuation": False,
    }
    chat = retrying_client.aio.chats.create(model=MODEL, config=config | limits)
    try:
        async with asyncio.timeout(1800):
            reply = await chat.send_message(task)
    except Exception as error:
        return {"status": "stopped", "why": repr(error), "partial": chat.get_history()}
    return {"status": status_of(reply), "answer": reply.text, "partial": chat.get_history()}


def with_loopsim_guards(task: str) -> dict[str, object]:
    uncapped = {"automatic_function_calling": {"maximum_remote_calls": 1000}}
    chat = guarded_client.chats.create(model=MODEL, config=config | uncapped)
    budget = Budget(iterations=25)
    try:
        with budget:
            reply = chat.send_message(task)
    except Exception as error:  # a guard's Stopped, or the provider's own error
        return {"status": "stopped", "why": str(error), "partial": budget.partial}
    return {"status": status_of(reply), "answer": reply.text, "partial": budget.partial}
