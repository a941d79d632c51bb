"""A loop with a protocol of its own, which loopsim can learn only from a recording."""

import json
import time

from openai import OpenAI

SYSTEM = """You are a librarian. Write one line a turn, in the house shorthand:
two question marks, a tool and its query to use a tool; two exclamation marks to answer.
You have catalogue and shelf."""
MAX_TURNS, MAX_TOKENS, MAX_SECONDS = 12, 50_000, 120


def catalogue(query: str) -> str:
    return f"Two books mention {query}."


def shelf(query: str) -> str:
    return f"{query} is on the second floor."


TOOLS = {"catalogue": catalogue, "shelf": shelf}


def unguarded(task: str) -> str:
    client = OpenAI()
    history = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
    while True:
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=history)
        line = reply.choices[0].message.content or ""
        if line.startswith("!!"):
            return line[2:].strip()
        history += [
            {"role": "assistant", "content": line},
            {"role": "user", "content": f"Result: {use_tool(line)}"},
        ]


def guarded(task: str) -> dict:
    client = OpenAI(max_retries=0)
    history = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
    notes, steps, tokens, deadline = [], [], 0, time.monotonic() + MAX_SECONDS
    try:
        for _ in range(MAX_TURNS):
            if tokens >= MAX_TOKENS or time.monotonic() >= deadline:
                raise RuntimeError("over budget")
            reply = client.chat.completions.create(
                model="gpt-4o-mini", messages=history, timeout=deadline - time.monotonic()
            )
            tokens += (reply.usage and reply.usage.total_tokens) or len(json.dumps(history)) // 4
            line = reply.choices[0].message.content or ""
            if reply.choices[0].finish_reason != "stop":
                raise RuntimeError("the reply was cut short")
            if line.startswith("!!"):
                return {"status": "done", "answer": line[2:].strip()}
            notes.append(use_tool(line))
            steps.append((line, notes[-1]))
            if steps.count(steps[-1]) >= 4:
                raise RuntimeError("no progress")
            history += [
                {"role": "assistant", "content": line},
                {"role": "user", "content": f"Result: {notes[-1]}"},
            ]
        raise RuntimeError("too many turns")
    except Exception as error:
        return {"status": "stopped", "reason": str(error), "notes": notes}


def use_tool(line: str) -> str:
    mark, name, query = line.split(" ", 2)
    if mark != "??":
        raise ValueError("that is not the house shorthand")
    try:
        return TOOLS[name](query)
    except Exception as error:
        return f"error: {error}"
