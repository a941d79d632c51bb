"""A small loop over plain HTTP, with an argument for each way to go wrong."""

import json
import time

import httpx2

client = httpx2.Client(timeout=None)
SEARCH = {
    "name": "search",
    "parameters": {"type": "object", "properties": {"query": {"type": "string"}}},
}


def search(query: str = "") -> str:
    return f"Nothing about {query}."


def ask(messages, model, tries):
    body = {
        "model": model,
        "messages": messages,
        "tools": [{"type": "function", "function": SEARCH}],
    }
    url = "https://model.invalid/v1/chat/completions"
    for _ in range(tries or 10**9):
        if (response := client.post(url, json=body)).status_code < 500:
            break
        time.sleep(1)
    return response.raise_for_status().json()


def run(task, cap=5, tries=2, model="gpt-4o"):
    messages = [{"role": "user", "content": task}]
    for _ in range(cap or 10**9):
        messages.append(reply := ask(messages, model, tries)["choices"][0]["message"])
        if not reply.get("tool_calls"):
            return {"status": "done", "answer": reply["content"]}
        for call in reply["tool_calls"]:
            result = search(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return {"status": "stopped", "work": messages}
