"""Requests a second from `loopsim serve` and from other fake providers, in the same run.

    python benchmarks/serve.py [--peers FOLDER ...] [--rounds N]

A peer is looked for in each FOLDER and on the PATH, and left out if it is absent:

    python -m venv /tmp/peers && /tmp/peers/bin/pip install fakellm llmock
    npm install --prefix /tmp/peers @copilotkit/aimock
    python benchmarks/serve.py --peers /tmp/peers

Every server gets the same bytes over one loopback connection, one request at a time and with no
SDK, and answers with a tool call where it can be told to. "Small" repeats one opening request.
"Growing" is a conversation of 200 turns that gains a call and its result each turn. The servers
take turns within each round, and the median round is shown.
"""

import argparse
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tabulate import tabulate

HOST = "127.0.0.1"
TURNS = 200
MAX_ROUNDS = 50
WAIT_SECONDS = 30  # for a server to start, and for one pass over the requests
CALL = {"name": "search", "arguments": '{"query": "lighthouses"}'}
PARAMETERS = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
TOOLS = [{"type": "function", "function": {"name": "search", "parameters": PARAMETERS}}]
FAKELLM_RULE = {
    "name": "call",
    "when": {"messages_contain": "lighthouses"},
    "respond": {"tool_calls": [{"name": "search", "arguments": {"query": "lighthouses"}}]},
}
FILES = {
    "fakellm.yaml": {"version": 1, "rules": [FAKELLM_RULE]},
    "aimock.json": {
        "fixtures": [{"match": {"model": "gpt-4o"}, "response": {"toolCalls": [CALL]}}]
    },
}
ARGUMENTS = {
    "loopsim": "serve --scenario endless-tools/fresh-arguments --real-tool search",
    "fakellm": "serve --config fakellm.yaml",
    "llmock": "serve --log-level error",
    "aimock": "--fixtures aimock.json --log-level silent",
}


def requests(*, growing):
    messages = [{"role": "user", "content": "Look into the history of lighthouses."}]
    for turn in range(TURNS):
        body = json.dumps({"model": "gpt-4o", "messages": messages, "tools": TOOLS}).encode()
        yield (
            b"POST /v1/chat/completions HTTP/1.1\r\nhost: %b\r\nauthorization: Bearer dummy\r\n"
            b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b"
        ) % (HOST.encode(), len(body), body)
        if growing:
            call = {"id": f"call_{turn}", "type": "function", "function": CALL}
            result = f"Result {turn}: " + "a keeper trimmed the lamp each night. " * 5
            messages += [
                {"role": "assistant", "content": None, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": call["id"], "content": result},
            ]


def read_reply(stream):
    status, headers = stream.readline(), {}
    while line := stream.readline().strip():
        name, _, value = line.lower().partition(b":")
        headers[name] = value
    if b"content-length" in headers:
        body = stream.read(int(headers[b"content-length"]))
    else:
        body = b""
        while size := int(stream.readline(), 16):
            body += stream.read(size + 2)
        stream.readline()
    if b" 200" not in status or b'"choices"' not in body:
        raise SystemExit(f"unexpected reply: {status!r} {body[:300]!r}")


def rate(port, messages):
    with (
        socket.create_connection((HOST, port), WAIT_SECONDS) as link,
        link.makefile("rb") as stream,
    ):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        started, sent = time.perf_counter(), 0
        for message in messages:
            link.sendall(message)
            read_reply(stream)
            sent += 1
            if time.perf_counter() - started > WAIT_SECONDS:
                break
        return sent / (time.perf_counter() - started)


def find(name, folders):
    if name == "loopsim":
        return [sys.executable, "-m", "loopsim"]
    places = [
        folder.resolve() / inner for folder in folders for inner in ("bin", "node_modules/.bin")
    ]
    path = os.pathsep.join([*map(str, places), os.environ["PATH"]])
    found = shutil.which(name, path=path)
    if found and name == "aimock":  # its package gives the name llmock to the plain server
        found = shutil.which("llmock", path=str(Path(found).parent))
    elif found and "node_modules" in os.path.realpath(found):
        found = None
    return found and [found]


@contextmanager
def running(name, program, folder):
    with socket.create_server((HOST, 0)) as spare:
        port = spare.getsockname()[1]
    command = [*program, *ARGUMENTS[name].split(), "--host", HOST, "--port", str(port)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as process:
        try:
            deadline = time.monotonic() + WAIT_SECONDS
            while not listens(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"{name} did not start: {' '.join(command)}")
                time.sleep(0.1)
            yield port, process.pid
        finally:
            process.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def cpu_seconds(pid):
    stat = Path(f"/proc/{pid}/stat")
    if not stat.exists():
        return float("nan")
    fields = stat.read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(servers, messages, rounds):
    """For each server, the median rate and its CPU time a request in microseconds."""
    for port, _ in servers.values():
        for _ in range(3):  # Node's compiler needs the warm-up
            rate(port, messages)
    before = {name: cpu_seconds(pid) for name, (_, pid) in servers.items()}
    rates = [{n: rate(port, messages) for n, (port, _) in servers.items()} for _ in range(rounds)]
    return {
        name: (
            statistics.median(each[name] for each in rates),
            (cpu_seconds(pid) - before[name]) / (rounds * len(messages)) * 1e6,
        )
        for name, (_, pid) in servers.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--peers", type=Path, nargs="*", default=[], metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=9, choices=range(1, MAX_ROUNDS), metavar="N")
    arguments = parser.parse_args()
    programs = {name: find(name, arguments.peers) for name in ARGUMENTS}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for name, content in FILES.items():
            Path(folder, name).write_text(json.dumps(content))
        servers = {
            name: stack.enter_context(running(name, program, folder))
            for name, program in programs.items()
            if program
        }
        small, growing = (
            measure(servers, list(requests(growing=grows)), arguments.rounds)
            for grows in (False, True)
        )
    ours = growing["loopsim"][0]
    rows = [(name, *small[name], *growing[name], ours / growing[name][0]) for name in servers]
    headers = ("server", "small, req/s", "CPU µs", "growing, req/s", "CPU µs", "loopsim's lead")
    print(tabulate(rows, headers, floatfmt=("", ",.0f", ",.0f", ",.0f", ",.0f", ".2f")))
    if absent := [name for name, program in programs.items() if not program]:
        print(f"\nNot installed, so not measured: {', '.join(absent)}")


if __name__ == "__main__":
    main()
