"""The cost of the fake provider and of strict replay, and the size of a cassette.

Run it as `python benchmarks/wire_and_cassettes.py`. Times are CPU time.
"""

import json
import statistics
import tempfile
import time
import uuid
from datetime import datetime
from pathlib import Path

import httpx2
import openai
from tabulate import tabulate

from loopsim.cassette import CassetteWriter, Exchange, Matcher, load_cassette
from loopsim.messages import Reply, StopReason, ToolCall, Usage
from loopsim.wire import HttpRequest, Provider

URL = "https://models.invalid/v1/chat/completions"
SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "search", "parameters": SCHEMA}}]
RESULT = "A page of results. " * 8
# What each kind of loop sends as its system prompt and as a tool's result.
LOOPS = {
    "plain": (lambda: "Be brief.", lambda: RESULT),
    "id in each result": (lambda: "Be brief.", lambda: f"{uuid.uuid4()} {RESULT}"),
    "clock in the prompt": (lambda: f"It is {datetime.now().isoformat()}.", lambda: RESULT),
}


def histories(turns, loop):
    system, result = LOOPS[loop]
    history = [{"role": "user", "content": "Find it."}]
    for turn in range(turns):
        yield [{"role": "system", "content": system()}, *history]
        function = {"name": "search", "arguments": f'{{"q":"page {turn}"}}'}
        call = {"id": f"call_{turn}", "type": "function", "function": function}
        history.append({"role": "assistant", "tool_calls": [call]})
        history.append({"role": "tool", "tool_call_id": call["id"], "content": result()})


def through_sdk(turns, loop, reply_to):
    def handle(request):
        body = reply_to(HttpRequest(request.method, URL, request.headers, request.content))
        return httpx2.Response(200, headers={"content-type": "application/json"}, content=body)

    http = httpx2.Client(transport=httpx2.MockTransport(handle))
    client = openai.OpenAI(api_key="k", base_url="https://models.invalid/v1", http_client=http)
    start = time.process_time()
    for messages in histories(turns, loop):
        client.chat.completions.create(model="gpt-4o", messages=messages, tools=TOOLS)
    return time.process_time() - start


def without_sdk(turns, loop, reply_to):
    for messages in histories(turns, loop):
        body = json.dumps({"messages": messages, "model": "gpt-4o", "tools": TOOLS})
        reply_to(HttpRequest("POST", URL, {}, body.encode()))


def record(path, turns, loop, drive):
    provider, serving, writing = Provider(), [], []

    def reply_to(request):
        turn = len(serving)
        call = ToolCall(f"call_{turn}", "search", f'{{"q":"page {turn}"}}')
        reply = Reply("", (call,), StopReason.TOOL_CALLS, Usage(100, 10))
        start = time.process_time()
        response = provider.respond(provider.accept(request), reply)
        served = time.process_time()
        [(_, body)] = response.body
        writer.add_exchange(request, 200, response.headers, body, started=turn, seconds=0.5)
        serving.append(served - start)
        writing.append(time.process_time() - served)
        return body

    with CassetteWriter(path, overwrite=True) as writer:
        drive(turns, loop, reply_to)
    return [1000 * statistics.mean(times) for times in (serving, writing)]


def replay_ratio(path, turns, loop):
    def strict():
        start = time.process_time()
        matcher = Matcher(load_cassette(path))
        loading = time.process_time() - start

        def reply_to(request):
            found = matcher.match(request)
            assert isinstance(found, Exchange), found
            return found.body

        return loading + through_sdk(turns, loop, reply_to)

    body = load_cassette(path).exchanges[0].body
    return statistics.median(strict() / through_sdk(turns, loop, lambda _: body) for _ in range(5))


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tape.yaml")
        for loop in LOOPS:
            costs = record(path, 200, loop, through_sdk)
            rows.append(
                [loop, 200, *costs, path.stat().st_size / 1000, replay_ratio(path, 200, loop)]
            )
        costs = record(path, 2000, "plain", without_sdk)
        rows.append(["plain", 2000, *costs, path.stat().st_size / 1000, None])
    headers = ["loop", "turns", "provider ms/turn", "writer ms/turn", "kB", "replay / bare mock"]
    print(tabulate(rows, headers, floatfmt=".2f"))


if __name__ == "__main__":
    main()
