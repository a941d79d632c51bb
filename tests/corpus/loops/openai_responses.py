"""An async tool loop on OpenAI Responses, whose history stays with the provider."""

import asyncio
from dataclasses import dataclass, field

from library import SCHEMAS, SYSTEM, use_tool
from limits import Limits, Stop
from openai import AsyncOpenAI, OpenAIError

TOOLS = [{"type": "function", "name": n, "parameters": p} for n, p in SCHEMAS.items()]
client = AsyncOpenAI()


@dataclass
class Result:
    answer: str | None = None
    error: str | None = None
    notes: list[str] = field(default_factory=list)


async def run(task):
    result = Result()
    try:
        async with asyncio.timeout(Limits.max_seconds):
            result.answer = await converse(task, result.notes)
    except (Stop, TimeoutError, OpenAIError) as error:
        result.error = repr(error)
    return result


async def converse(task, notes):
    limits, news, previous, chars = Limits(), [{"role": "user", "content": task}], None, 0
    while True:
        chars += len(str(news))
        limits.before_call(chars)
        response = await client.responses.create(
            model="gpt-5-mini",
            instructions=SYSTEM,
            input=news,
            tools=TOOLS,
            previous_response_id=previous,
        )
        chars += len(str(response.output))
        limits.charge(response.usage and response.usage.total_tokens, chars)
        calls = [item for item in response.output if item.type == "function_call"]
        if response.status != "completed" or not (calls or response.output_text):
            raise Stop(f"no usable reply ({response.status})")
        if not calls:
            return response.output_text
        limits.before_tools(len(calls))
        previous, news = response.id, []
        for call in calls:
            output = await asyncio.to_thread(use_tool, call.name, call.arguments, limits, notes)
            news.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
