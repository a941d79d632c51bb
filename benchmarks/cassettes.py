"""Strict replay against a bare mock transport and vcrpy, recording, and the size of a cassette.

Run it as `python benchmarks/cassettes.py`. Times are the CPU time of the agent's loop through the
openai SDK, plus that of loading the cassette, the least of several runs for the mock and
for loopsim. Recording is set against the same loop on the same loopback server, unrecorded.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx2
import openai

TURNS, RUNS = 200, 3
SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "search", "parameters": SCHEMA}}]
RESULT = "A page of results. " * 8
PROMPTS = {
    "plain": lambda: "Be brief.",
    "clock and id in the prompt": lambda: f"It is {datetime.now().isoformat()}, {uuid.uuid4()}.",
}


def search(q: str) -> str:
    return RESULT


def agent(task, turns=TURNS, http_client=None):
    """`task` names the prompt. Returns the CPU seconds of the loop."""
    api = openai.OpenAI(http_client=http_client).chat.completions
    history = [{"role": "user", "content": "Find it."}]
    start = time.process_time()
    for _ in range(turns):
        messages = [{"role": "system", "content": PROMPTS[task]()}, *history]
        message = api.create(model="gpt-4o", messages=messages, tools=TOOLS).choices[0].message
        history.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = search(**json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return time.process_time() - start


def reply(turn):
    function = {"name": "search", "arguments": f'{{"q":"page {turn}"}}'}
    calls = [{"id": f"call_{turn}", "type": "function", "function": function}]
    message = {"role": "assistant", "content": None, "tool_calls": calls}
    document = {
        **{"id": f"chatcmpl-{turn}", "object": "chat.completion", "created": 1, "model": "gpt-4o"},
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }
    return json.dumps(document).encode()


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        body = reply(self.rfile.read(int(self.headers["content-length"])).count(b"tool_call_id"))
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def bare(task, _):
    replies = iter([reply(turn) for turn in range(TURNS)])
    headers = {"content-type": "application/json"}
    mock = httpx2.MockTransport(
        lambda _: httpx2.Response(200, headers=headers, content=next(replies))
    )
    return agent(task, http_client=httpx2.Client(transport=mock))


def unrecorded(task, _):
    return agent(task)


def with_vcrpy(task, file):
    import vcr

    start = time.process_time()
    with vcr.use_cassette(file):
        return time.process_time() - start + agent(task)


def in_a_fresh_process(function, task, file=""):
    """As a replay is, so that each pays for the SDK's first call."""
    command = [sys.executable, __file__, function.__name__, task, str(file)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def with_loopsim(file):
    from loopsim.cassette import load_cassette, replay

    start = time.process_time()
    load_cassette(file)
    loading = time.process_time() - start
    replayed = replay(file, f"{__file__}:agent")
    assert replayed.divergence is None, replayed.divergence
    return loading + replayed.trace.ending.value


def long_cassette(file, turns):
    """Written without the SDK, whose own work grows with the square of the turns."""
    from loopsim.cassette import CassetteWriter, ToolResult
    from loopsim.wire import HttpRequest

    url, history = "https://models.invalid/v1/chat/completions", ['{"role":"user","content":"Hi"}']
    with CassetteWriter(file) as writer:
        for turn in range(turns):
            body = f'{{"model":"gpt-4o","messages":[{",".join(history)}]}}'.encode()
            request = HttpRequest("POST", url, {}, body)
            writer.add_exchange(request, 200, {}, reply(turn), started=turn, seconds=0.5)
            writer.add_tool_result(ToolResult("search", f'{{"q":"page {turn}"}}', RESULT))
            result = {"role": "tool", "tool_call_id": f"call_{turn}", "content": RESULT}
            history += map(json.dumps, (json.loads(reply(turn))["choices"][0]["message"], result))
    return file.stat().st_size


def compare(task, folder):
    from loopsim.cassette import record
    from loopsim.options import Options

    ours, theirs = folder / f"{task}.yaml", folder / f"{task}-vcrpy.yaml"
    options = Options(task=task, max_calls=TURNS, tool_result={"search": RESULT})
    direct = in_a_fresh_process(unrecorded, task)
    recorded = record(ours, f"{__file__}:agent", options).trace.ending.value
    in_a_fresh_process(with_vcrpy, task, theirs)
    loose = in_a_fresh_process(with_vcrpy, task, theirs)
    rounds = [(in_a_fresh_process(bare, task), with_loopsim(ours)) for _ in range(RUNS)]
    mock, strict = map(min, zip(*rounds, strict=True))
    sizes = [file.stat().st_size / 1000 for file in (ours, theirs)]
    return [task, mock, strict / mock, loose / mock, (recorded - direct) * 1000 / TURNS, *sizes]


def main():
    from tabulate import tabulate

    server = HTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{server.server_port}/v1"
    os.environ.update(OPENAI_API_KEY="not-a-real-key", NO_PROXY="127.0.0.1")
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(task, Path(folder)) for task in PROMPTS]
        headers = ["bare mock s", "loopsim x", "vcrpy x", "record +ms/turn", "kB", "vcrpy kB"]
        print(tabulate(rows, [f"{TURNS} turns", *headers], floatfmt=".2f"), end="\n\n")
        sizes = {n: long_cassette(Path(folder, f"{n}.yaml"), n) for n in (TURNS, 10 * TURNS)}
        print(
            tabulate(
                [(n, size / 1000, size / n) for n, size in sizes.items()],
                ["turns", "kB", "bytes a turn"],
                floatfmt=".0f",
            )
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        print(globals()[sys.argv[1]](*sys.argv[2:]))
    else:
        main()
