"""Tool loops on each SDK. They are passed as objects, so that the SDKs are imported only once."""

import json

import anthropic
import openai
from cassette.agents import SCHEMA, search, settled
from google import genai


async def items(stream):
    return [each async for each in stream] if hasattr(stream, "__aiter__") else list(stream)


async def final(manager, getter):
    if hasattr(manager, "__aenter__"):
        async with manager as stream:
            return await getattr(stream, getter)()
    with manager as stream:
        return getattr(stream, getter)()


async def chat(task, stream=False, is_async=False):
    api = (openai.AsyncOpenAI if is_async else openai.OpenAI)().chat.completions
    tools = [{"type": "function", "function": {"name": "search", "parameters": SCHEMA}}]
    asked = {"model": "gpt-4o", "messages": [{"role": "user", "content": task}], "tools": tools}
    while True:
        if stream:
            reply = await final(api.stream(**asked), "get_final_completion")
        else:
            reply = await settled(api.create(**asked))
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content, asked["messages"][-1]["content"]
        asked["messages"].append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = str(search(**json.loads(call.function.arguments)))
            asked["messages"].append({"role": "tool", "tool_call_id": call.id, "content": result})


async def responses(task, stream=False, is_async=False):
    api = (openai.AsyncOpenAI if is_async else openai.OpenAI)().responses
    tools = [{"type": "function", "name": "search", "parameters": SCHEMA}]
    asked = {"model": "gpt-4o", "input": task, "tools": tools}
    while True:
        reply = await settled(api.create(**asked, stream=stream))
        reply = (await items(reply))[-1].response if stream else reply
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            return reply.output_text, asked["input"][-1]["output"]
        asked["previous_response_id"] = reply.id
        asked["input"] = [
            {
                "type": "function_call_output",
                "call_id": call.call_id,
                "output": str(search(**json.loads(call.arguments))),
            }
            for call in calls
        ]


async def claude(task, stream=False, is_async=False):
    api = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)().messages
    history = [{"role": "user", "content": task}]
    tools = [{"name": "search", "input_schema": SCHEMA}]
    asked = {"model": "claude-opus-5", "max_tokens": 100, "messages": history, "tools": tools}
    while True:
        if stream:
            reply = await final(api.stream(**asked), "get_final_message")
        else:
            reply = await settled(api.create(**asked))
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            return reply.content[0].text, history[-1]["content"][0]["content"]
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": str(search(**call.input))}
            for call in calls
        ]
        history += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": results},
        ]


async def gemini(task, stream=False, is_async=False):
    client = genai.Client()
    api = (client.aio if is_async else client).models
    history = [{"role": "user", "parts": [{"text": task}]}]
    config = {"tools": [{"function_declarations": [{"name": "search", "parameters": SCHEMA}]}]}
    asked = {"model": "gemini-2.5-flash", "contents": history, "config": config}
    result = None
    while True:
        if stream:
            chunks = await items(await settled(api.generate_content_stream(**asked)))
        else:
            chunks = [await settled(api.generate_content(**asked))]
        parts = [part for chunk in chunks for part in chunk.parts or ()]
        calls = [part.function_call for part in parts if part.function_call]
        if not calls:
            return "".join(part.text or "" for part in parts), result
        result = str(search(**calls[0].args))
        answer = {"function_response": {"name": "search", "response": {"result": result}}}
        history += [{"role": "model", "parts": parts}, {"role": "user", "parts": [answer]}]
