"""A loop on Azure OpenAI that signs in with no key. It stops after 3 model calls."""

import json

from azure.identity import DefaultAzureCredential, get_bearer_token_provider
from openai import AzureOpenAI
from weather import SCHEMA, get_weather

TOOLS = [{"type": "function", "function": {"name": "get_weather", "parameters": SCHEMA}}]
client = AzureOpenAI(
    azure_endpoint="https://team.openai.azure.invalid",
    api_version="2024-10-21",
    azure_ad_token_provider=get_bearer_token_provider(
        DefaultAzureCredential(), "https://azure.invalid/.default"
    ),
)


def run(task):
    messages = [{"role": "user", "content": task}]
    for _ in range(3):
        message = (
            client.chat.completions.create(model="gpt-4o", messages=messages, tools=TOOLS)
            .choices[0]
            .message
        )
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            weather = get_weather(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": weather})
    raise RuntimeError("too many steps")
