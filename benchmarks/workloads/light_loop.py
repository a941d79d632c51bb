"""A loop that does next to no work of its own, so that what is timed is loopsim's."""

import json
import resource
import time

import httpx2

URL = "https://models.invalid/v1/chat/completions"
PARAMETERS = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}


def search(query: str) -> str:
    raise NotImplementedError


def run(task, turns, tools=1):
    names = [f"search_{number}" for number in range(tools)]
    table = dict.fromkeys(names, search)
    declared = [
        {"type": "function", "function": {"name": n, "parameters": PARAMETERS}} for n in names
    ]
    head = f'{{"model":"m","tools":{json.dumps(declared)},"messages":['.encode()
    history = bytearray(json.dumps({"role": "user", "content": task}).encode())
    client, sent, started = httpx2.Client(), 0, time.process_time()
    for _ in range(turns):
        sent += len(body := head + history + b"]}")
        message = client.post(URL, content=bytes(body)).json()["choices"][0]["message"]
        if not message.get("tool_calls"):
            return message["content"]
        (call,) = message["tool_calls"]
        result = table[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        answer = {"role": "tool", "tool_call_id": call["id"], "content": result}
        history += f",{json.dumps(message)},{json.dumps(answer)}".encode()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return {"cpu": time.process_time() - started, "sent": sent / 1e6, "peak": peak}
