"""An agent on the raw SDK."""

import json

import httpx2
from budgeted import MODEL, search, within_budget
from openai import OpenAI


def run(task: str) -> dict[str, object]:
    return within_budget(loop, task)


def loop(task: str, http: httpx2.Client) -> str:
    client = OpenAI(http_client=http)
    parameters = {"type": "object", "properties": {"query": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "search", "parameters": parameters}}]
    messages = [{"role": "user", "content": task}]
    while True:
        reply = client.chat.completions.create(model=MODEL, messages=messages, tools=tools)
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = search(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
