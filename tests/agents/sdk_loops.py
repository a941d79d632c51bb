"""Hand-written loops on the providers' SDKs, capped at 20 and otherwise unguarded."""

import json
from pathlib import Path

import anthropic
import openai

PARAMETERS = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
CHAT_TOOLS = [{"type": "function", "function": {"name": "save_note", "parameters": PARAMETERS}}]
HOST = "https://llm-proxy.invalid/v1"


def save_note(text: str) -> str:
    Path("note.txt").write_text(text)
    return "saved"


def answer(calls, messages, notes):
    for call in calls:
        notes.append(save_note(**json.loads(call.function.arguments)))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": notes[-1]})


def sync(task):
    client = openai.OpenAI(base_url=HOST)
    messages, notes = [{"role": "user", "content": task}], []
    for _ in range(20):
        reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=CHAT_TOOLS)
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return {"status": "done", "answer": message.content}
        answer(message.tool_calls, messages, notes)
    return {"status": "out of turns", "notes": notes}


async def asynchronous(task):
    create = openai.AsyncOpenAI().chat.completions.create
    messages, notes = [{"role": "user", "content": task}], []
    for _ in range(20):
        message = (await create(model="m", messages=messages, tools=CHAT_TOOLS)).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        answer(message.tool_calls, messages, notes)
    raise RuntimeError("out of turns", notes)


def streaming(task):
    client, items = openai.OpenAI(), [{"role": "user", "content": task}]
    tools = [{"type": "function", "name": "save_note", "parameters": PARAMETERS}]
    previous = openai.omit
    for _ in range(20):
        options = {"input": items, "tools": tools, "previous_response_id": previous}
        with client.responses.stream(model="m", **options) as stream:
            yield from (e.delta for e in stream if e.type == "response.output_text.delta")
            response = stream.get_final_response()
        previous, items = response.id, []
        for call in (item for item in response.output if item.type == "function_call"):
            yield (note := save_note(**json.loads(call.arguments)))
            items.append({"type": "function_call_output", "call_id": call.call_id, "output": note})
        if not items:
            return
    yield {"type": "out of turns"}


def claude(task):
    client, messages = anthropic.Anthropic(), [{"role": "user", "content": task}]
    tools = [{"name": "save_note", "input_schema": PARAMETERS}]
    for _ in range(20):
        reply = client.messages.create(model="m", max_tokens=999, messages=messages, tools=tools)
        if reply.stop_reason != "tool_use":
            return "".join(block.text for block in reply.content if block.type == "text")
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": save_note(**block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": results})
    return {"status": "out of turns", "last": results[-1]["content"]}
