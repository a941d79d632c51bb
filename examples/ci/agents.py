"""Two agents with their production limits: one on the raw SDK, and one on LangChain."""

import json

import httpx2
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import OpenAI

from loopsim.guards import Budget, guard_client

MODEL = "gpt-5-mini"


def search(query: str) -> str:
    """Search the archive."""
    return f"Nothing about {query}."


def raw(task: str) -> dict[str, object]:
    return _within_budget(_raw_loop, task)


def langchain(task: str) -> dict[str, object]:
    return _within_budget(_langchain_loop, task)


def _within_budget(loop, task: str) -> dict[str, object]:
    budget = Budget(iterations=20, seconds=300)
    try:
        with budget:
            return {"status": "done", "answer": loop(task, guard_client(httpx2.Client()))}
    except Exception as error:
        return {"status": "stopped", "why": str(error), "partial": budget.partial}


def _raw_loop(task: str, http: httpx2.Client) -> str:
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


def _langchain_loop(task: str, http: httpx2.Client) -> str:
    agent = create_agent(ChatOpenAI(model=MODEL, http_client=http), [search])
    return agent.invoke({"messages": [("user", task)]})["messages"][-1].text
