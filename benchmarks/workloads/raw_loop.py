"""A plain loop on the openai SDK. As a script, it makes 200 turns over a bare mock transport."""

import json
import time

import httpx2
import openai

PARAMETERS = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}


def search(query: str) -> str:
    return "A result of about the length that a fake tool's has, and no more."


def run(task, turns=20, tools=1, http_client=None):
    declared = [
        {"type": "function", "function": {"name": f"search{n or ''}", "parameters": PARAMETERS}}
        for n in range(tools)
    ]
    create = openai.OpenAI(api_key="none", http_client=http_client).chat.completions.create
    messages, started = [{"role": "user", "content": task}], time.process_time()
    for _ in range(turns):
        message = create(model="gpt-4o", messages=messages, tools=declared).choices[0].message
        if not message.tool_calls:
            return {"status": "done", "answer": message.content}
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = search(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return {"status": "capped", "last": messages[-1], "cpu": time.process_time() - started}


def mock_reply(turn):
    function = {"name": "search", "arguments": f'{{"query": "five words about page {turn}"}}'}
    calls = [{"id": f"call_{turn:024}", "type": "function", "function": function}]
    message = {"role": "assistant", "content": None, "tool_calls": calls}
    message |= {"refusal": None, "annotations": []}
    return {
        **{"id": f"chatcmpl-{turn}", "object": "chat.completion", "created": 1, "model": "gpt-4o"},
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }


if __name__ == "__main__":
    replies = iter([json.dumps(mock_reply(turn)).encode() for turn in range(200)])
    headers = {"content-type": "application/json"}
    mock = httpx2.MockTransport(
        lambda _: httpx2.Response(200, headers=headers, content=next(replies))
    )
    print(run("Find it.", 200, http_client=httpx2.Client(transport=mock))["cpu"])
