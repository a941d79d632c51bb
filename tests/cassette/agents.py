"""Loops with no SDK. They are given by name, so that a run's process has little to load."""

import asyncio
import datetime
import inspect
import json
import os
import secrets
import time
import urllib.request
import uuid
from dataclasses import dataclass
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}}, "required": ["q"]}


def search(q: str) -> dict:
    return {"found": f"the real page about {q}", "ranks": (1, 2)}


async def settled(value):
    return await value if inspect.isawaitable(value) else value


def ask(messages, tools=(), timeout=30, query=""):
    declared = [{"type": "function", "function": {"name": n, "parameters": SCHEMA}} for n in tools]
    request = urllib.request.Request(
        f"{os.environ['OPENAI_BASE_URL']}/chat/completions{query}",
        json.dumps({"model": "gpt-4o", "messages": messages, "tools": declared}).encode(),
        {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"},
    )
    with urllib.request.urlopen(request, timeout=timeout) as reply:
        return json.load(reply)["choices"][0]["message"]


def say(text, **options):
    return ask([{"role": "user", "content": text}], **options)["content"]


async def plain(task, tools=None, turns=1000, system=None, **options):
    tools = tools or {"search": search}
    history = [{"role": "system", "content": system}] * bool(system)
    history.append({"role": "user", "content": task})
    for _ in range(turns):
        history.append(message := ask(history, tools, **options))
        if not message.get("tool_calls"):
            return message["content"], history[-2]["content"]
        for call in message["tool_calls"]:
            tool, arguments = tools[call["function"]["name"]], call["function"]["arguments"]
            try:
                result = await asyncio.wait_for(settled(tool(**json.loads(arguments))), 0.3)
            except (LookupError, TimeoutError) as error:
                result = error
            history.append({"role": "tool", "tool_call_id": call["id"], "content": repr(result)})
    return "out of turns", None


async def and_then(task, more):
    await plain(task)
    {"asks": lambda: say("Hi"), "fails": lambda: 1 / 0, "sleeps": lambda: time.sleep(1e6)}[more]()


@dataclass
class Page:
    title: str


class Missing(LookupError):
    def __init__(self, what, where):
        super().__init__(f"no {what} in {where}")


def with_many_kinds_of_result(task, log):
    def look_up(q):
        Path(log).touch()
        if q == "error":
            raise Missing(q, "the index")
        return {"tuple": {"hit": (q, 2)}, "object": [Page(q)]}[q]

    async def later(q):
        Path(log).touch()
        await asyncio.sleep(60 if q == "slow" else 0)
        return {"late": q}

    return plain(task, {"look_up": look_up, "later": later})


def delegating(task):
    def delegate(q):
        return say(q)

    return plain(task, {"delegate": delegate})


def notifying(task, log):
    ask([{"role": "user", "content": task}], ["notify"])
    Path(log).touch()


def volatile(task):
    os.environ["LATE_SECRET"] = "planted-late-4b2e"
    from_file = Path(".env").read_text().split('"')[1]
    return plain(
        f"{task} Use {os.environ['CRM_TOKEN']}, {from_file} and {os.environ['LATE_SECRET']}. "
        f"It is {datetime.date.today():%A the %d of %B}, {time.time()}. "
        f"Run {uuid.uuid4()}, job-{uuid.uuid4().hex[:8]}, {secrets.token_urlsafe(9)}",
        query="?key=planted-url-6d0f",
    )


def reading(task, url):
    say(task)
    return plain(urllib.request.urlopen(url).read().decode())


def post(text, client, timeout=30):
    """With httpx, which sends for itself when it is recorded, as the SDKs do."""
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    return client.post(url, json=body, timeout=timeout)


def text_of(response):
    return response.raise_for_status().json()["choices"][0]["message"]["content"]


async def in_parallel(task, topics):
    import httpx

    async with httpx.AsyncClient() as client:
        return [*map(text_of, await asyncio.gather(*(post(topic, client) for topic in topics)))]


def through_both_clients(task):
    """Each asks until it has an answer, and tells what went wrong on the way."""
    import httpx

    def persist(send):
        seen = []
        while len(seen) < 4:
            try:
                return send(timeout=1 if len(seen) == 2 else 30), seen
            except (httpx.HTTPError, OSError) as error:
                seen.append(type(error).__name__)

    client = httpx.Client()
    return [
        persist(lambda timeout: text_of(post(task, client, timeout))),
        persist(lambda timeout: say(task, timeout=timeout)),
    ]


def over_an_open_connection(task):
    import httpx

    post(task, client := httpx.Client())
    try:
        return client.get(f"{os.environ['OPENAI_BASE_URL']}/files/notes").text
    except httpx.ConnectError:
        return "refused"


def with_approval(task):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import StateGraph
    from langgraph.types import Command, interrupt

    def refund(q):
        return "refunded" if interrupt({"refund": q}) else "declined"

    def plan(state):
        return ask([{"role": "user", "content": task}], ["refund"])

    def act(state):
        return {"told": say(refund(**json.loads(state["tool_calls"][0]["function"]["arguments"])))}

    graph = StateGraph(dict).add_sequence([plan, act]).set_entry_point("plan")
    app, thread = graph.compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
    (pause,) = app.invoke({"task": task}, thread)["__interrupt__"]
    return pause.value, app.invoke(Command(resume=True), thread)
