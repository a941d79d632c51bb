"""A loop on Cohere's own SDK. It stops after 4 model calls."""

import json

import cohere
from weather import SCHEMA, get_weather

TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": SCHEMA}}]


def run(task):
    client, messages = cohere.ClientV2(), [{"role": "user", "content": task}]
    for _ in range(4):
        message = client.chat(model="command-a-03-2025", messages=messages, tools=TOOLS).message
        if not message.tool_calls:
            return message.content[0].text
        messages.append(message)
        for call in message.tool_calls:
            weather = get_weather(**json.loads(call.function.arguments))
            document = {"type": "document", "document": {"data": json.dumps({"weather": weather})}}
            messages.append({"role": "tool", "tool_call_id": call.id, "content": [document]})
    raise RuntimeError("too many steps")
