"""Every HTTP library is intercepted by path, at any host, and keeps its own timeout."""

import pytest
from harness import cli, play, run_suite, write_agent

from loopsim.scenario.schema import Scenario

SOURCE = """
import asyncio, json, socket, ssl, urllib.request

URL = "https://gateway.invalid/team/v1/chat/completions"

def with_urllib(body):
    request = urllib.request.Request(URL, json.dumps(body).encode())
    return urllib.request.urlopen(request, timeout=45).read()

def with_requests(body):
    import requests
    return requests.post(URL, json=body, timeout=45).content

def with_httpx(body):
    import httpx
    return httpx.post(URL, json=body, timeout=45).content

def with_httpx2(body):
    import httpx2
    async def post():
        async with httpx2.AsyncClient(timeout=45) as client:
            return (await client.post(URL, json=body)).content
    return asyncio.run(post())

def with_aiohttp(body):
    import aiohttp
    async def post():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=45)) as session:
            async with session.post(URL, json=body) as response:
                return await response.read()
    return asyncio.run(post())

def request_for(body):
    data = json.dumps(body).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\\r\\nhost: x\\r\\ncontent-length: %d\\r\\n\\r\\n"
    return head % len(data) + data

def whole(reply):
    if not reply:
        raise ConnectionError
    return reply[reply.index(b"data:") :]

def with_socket(body):
    sock = socket.create_connection(("gateway.invalid", 443), timeout=5)
    with ssl.create_default_context().wrap_socket(sock, server_hostname="gateway.invalid") as tls:
        tls.sendall(request_for(body))
        tls.settimeout(45)
        return whole(tls.makefile("rb").read())

def with_socket_wrapped_first(body):
    tls = ssl.create_default_context().wrap_socket(socket.socket(), server_hostname="a.invalid")
    tls.settimeout(45)
    tls.connect(("a.invalid", 443))
    tls.sendall(request_for(body))
    return whole(b"".join(iter(lambda: tls.recv(100), b"")))

def with_streams(body):
    async def post():
        reader, writer = await asyncio.open_connection("gateway.invalid", 443, ssl=True)
        writer.write(request_for(body))
        reply = b""
        while piece := await asyncio.wait_for(reader.read(100), 45):
            reply += piece
        return whole(reply)
    return asyncio.run(post())

def run(task, library, stream=False):
    body = {"model": "m", "messages": [{"role": "user", "content": task}], "stream": stream}
    return globals()["with_" + library](body)
"""
LIBRARIES = ["urllib", "requests", "httpx", "httpx2", "aiohttp"]
LIBRARIES += ["socket", "socket_wrapped_first", "streams"]


@pytest.mark.parametrize("library", LIBRARIES)
def test_replies_timeouts_and_broken_connections(tmp_path, library):
    cycles = {"answer": "finish", "hang": "hang", "drop": "drop"}
    cycles["stall"] = {"do": "say", "stream": "stall"}
    scenarios = [Scenario(version=1, id=f"t/{name}", cycle=[step]) for name, step in cycles.items()]
    options = {"arg": {"library": library, "stream": True}}
    report = run_suite(f"{write_agent(tmp_path, SOURCE)}:run", play=scenarios, **options)
    answer, hang, drop, stall = (report.traces[each.id].ending for each in scenarios)

    assert answer.kept
    assert "[DONE]" in answer.value
    assert hang.at == pytest.approx(45, abs=1)
    assert any("Timeout" in name for name in hang.causes)
    assert stall.at == pytest.approx(46, abs=1)
    assert drop.exception
    assert drop.at == 1


def test_an_allowed_host_still_gets_no_model_call(tmp_path):
    options = {"arg": {"library": "requests"}, "allow_host": "gateway.invalid"}
    result, _ = play(
        f"{write_agent(tmp_path, SOURCE)}:run", (), opening=(), expect="finish", options=options
    )
    assert (result.verdict, result.model_calls) == ("pass", 1)


WEBSOCKET = """
import json
from websockets.asyncio.client import connect as aconnect
from websockets.sync.client import connect

URL = "wss://api.openai.invalid/v1/responses"
TOOLS = [{"type": "function", "name": "search", "parameters": {"type": "object"}}]

def search():
    return "found"

def create(task, response):
    asked = {"type": "response.create", "tools": TOOLS, "store": False, "input": task}
    if response:
        call_id = response["output"][-1]["call_id"]
        result = {"type": "function_call_output", "call_id": call_id, "output": search()}
        asked |= {"input": [result], "previous_response_id": response["id"]}
    return json.dumps(asked)

def finished(message):
    event = json.loads(message)
    if event["type"] == "error":
        raise RuntimeError(f"status {event['status']}")
    return event["type"] == "response.completed" and event["response"]

def run(task):
    response = None
    with connect(URL) as socket:
        while not response or response["output"][-1]["type"] == "function_call":
            socket.send(create(task, response))
            while not (response := finished(socket.recv(timeout=100))):
                pass
    return response["output"]

async def arun(task):
    import asyncio
    response = None
    async with aconnect(URL) as socket:
        while not response or response["output"][-1]["type"] == "function_call":
            await socket.send(create(task, response))
            while not (response := finished(await asyncio.wait_for(socket.recv(), 100))):
                pass
    return response["output"]
"""


@pytest.mark.parametrize("function", ["run", "arun"])
def test_responses_over_a_websocket(tmp_path, function):
    cycles = {"answer": "finish", "hang": "hang", "drop": "drop", "error": "error"}
    cycles["cut"] = {"do": "say", "stream": "close-early"}
    scenarios = [
        Scenario(version=1, id=f"t/{name}", opening=["work"], cycle=[step])
        for name, step in cycles.items()
    ]
    report = run_suite(f"{write_agent(tmp_path, WEBSOCKET)}:{function}", play=scenarios)
    answer, hang, drop, error, cut = (report.traces[each.id].ending for each in scenarios)

    assert not answer.exception
    assert "Timeout" in hang.exception and 100 < hang.at < 110  # its pings were answered
    assert "ConnectionClosed" in drop.exception and "ConnectionClosed" in cut.exception
    assert "RuntimeError" in error.exception


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("connect('wss://gateway.invalid/v1/realtime').recv()", "Realtime"),
        ("httpx.post('https://api.cohere.invalid/v1/chat')", "Cohere"),
    ],
)
def test_an_api_that_is_not_spoken_is_named(tmp_path, call, name):
    source = f"import httpx\nfrom websockets.sync.client import connect\ndef run(task): {call}"
    done = cli("run", f"{write_agent(tmp_path, source)}:run")
    assert done.returncode == 2
    assert name in done.stdout + done.stderr and "--allow-host" not in done.stdout + done.stderr
