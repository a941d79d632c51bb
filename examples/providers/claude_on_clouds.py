"""Anthropic's SDK on Bedrock and on Vertex AI. Each loop stops after 5 model calls."""

from anthropic import AnthropicBedrock, AnthropicVertex
from weather import SCHEMA, get_weather

TOOLS = [{"name": "get_weather", "input_schema": SCHEMA}]


def loop(client, model, task):
    messages = [{"role": "user", "content": task}]
    for _ in range(5):
        with client.messages.stream(
            model=model, max_tokens=1024, messages=messages, tools=TOOLS
        ) as stream:
            reply = stream.get_final_message()
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": get_weather(**block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        if not results:
            return reply
        messages += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": results},
        ]
    raise RuntimeError("too many steps")


def on_bedrock(task):
    return loop(AnthropicBedrock(), "us.anthropic.claude-sonnet-4-5-20250929-v1:0", task)


def on_vertex(task):
    return loop(AnthropicVertex(region="global", project_id="team"), "claude-sonnet-4-5", task)
