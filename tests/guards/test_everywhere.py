"""`guard_all`, and the clients that are not httpx, against a provider on a loopback port."""

import asyncio
import gzip
import json
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2
import pytest

from loopsim.guards import Budget, NoBudget, Reason, Stopped, guard_all, guard_client
from loopsim.messages import Reply, Usage
from loopsim.wire import StreamFault, find_api
from loopsim.wire.websocket import WebSocketTurn

CHAT = "/v1/chat/completions"
USAGE = Usage(700, 300)
NOVA = "amazon.nova-pro-v1:0"


@pytest.fixture
def url(server):
    """Serves the fake provider in chunks, compressed where the client allows it."""
    server.says(Reply("An answer.", usage=USAGE))
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            request = SimpleNamespace(method="POST", url=self.path, headers={}, content=body)
            known = find_api("POST", self.path) and b"ticket" not in body
            response = server.respond(request) if known else None
            pieces = list(response.body if server.fault is None else []) if known else [(0, b"{}")]
            self.send_response(200)
            if "gzip" in self.headers.get("accept-encoding", "") and server.fault is None:
                self.send_header("content-encoding", "gzip")
                pieces = [(0, gzip.compress(b"".join(piece for _, piece in pieces)))]
            self.send_header("content-type", response.headers["content-type"] if known else "x/y")
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
            for pause, piece in pieces or response.body:
                if pause and over.wait():
                    return
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece) if piece else b"")
            self.wfile.write(b"0\r\n\r\n")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener, guard_all():
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{listener.server_port}"
        over.set()
        listener.shutdown()


def with_httpx(url, body):
    with guard_client(httpx2.Client(verify=False)) as client:  # guarded twice, counted once
        if not body["stream"]:
            return client.post(url, json=body).content
        with client.stream("POST", url, json=body) as response:
            return response.read()


def with_requests(url, body):
    response = pytest.importorskip("requests").post(url, json=body, stream=body["stream"])
    return b"".join(response.iter_lines())


def with_urllib3(url, body):
    return pytest.importorskip("urllib3").request("POST", url, json=body).data


def with_urllib(url, body):
    with urllib.request.urlopen(url, json.dumps(body).encode()) as response:
        return b"".join(response) if body["stream"] else response.read()


def with_aiohttp(url, body):
    aiohttp = pytest.importorskip("aiohttp")

    async def post():
        async with aiohttp.ClientSession() as session, session.post(url, json=body) as response:
            if body["stream"]:
                return b"".join([line async for line in response.content])
            return await response.read()

    return asyncio.run(post())


def question(stream):
    asks = {"stream_options": {"include_usage": True}} if stream else {}
    return {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": stream, **asks}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "post", [with_httpx, with_requests, with_urllib3, with_urllib, with_aiohttp]
)
def test_a_forgotten_client_is_counted_and_stopped(url, server, post, stream):
    with pytest.raises(Stopped) as caught, Budget(tokens=2000):
        while True:
            assert b"answer" in post(url + CHAT, question(stream))
    stop = caught.value
    assert (stop.reason, stop.spent.tokens, len(server.calls)) == (Reason.TOKENS, 2000, 2)
    assert stop.partial == ["An answer."] * 2


@pytest.mark.parametrize("post", [with_httpx, with_requests, with_urllib, with_aiohttp])
def test_off_the_main_thread_a_stalled_stream_ends_and_its_start_is_kept(url, server, post):
    server.fault, budget = StreamFault("stall"), Budget(seconds=600)

    def request():
        with pytest.raises(Stopped, match="deadline"), budget:
            budget.max_seconds = budget.spent.seconds + 0.5
            post(url + CHAT, question(stream=True))
        budget.keep("stopped")

    post(url + "/warm-up", {"stream": False})
    (thread := threading.Thread(target=request)).start()
    thread.join()
    assert "stopped" in budget.partial and any(text.startswith("An") for text in budget.partial)


def test_outside_a_budget_only_model_calls_are_refused(url):
    assert with_urllib(url + "/api/chat", {"ticket": 7, "stream": False}) == b"{}"
    with pytest.raises(RuntimeError, match="no budget is active"):
        with_urllib(url + CHAT, question(stream=False))
    with guard_all(spare := Budget()):
        with_urllib(url + CHAT, question(stream=False))
    with_urllib(url + CHAT, question(stream=False))
    assert spare.spent.iterations == 1


def test_threads_and_a_shared_pool_charge_the_run_that_gave_them_the_work(url):
    ask = partial(with_urllib, url + CHAT, question(stream=False))
    with ThreadPoolExecutor(1) as pool:
        with Budget() as first:
            pool.submit(ask).result()
            with Budget() as second:
                pool.submit(ask).result()
                (thread := threading.Thread(target=ask)).start()
                thread.join()
        assert isinstance(pool.submit(ask).exception(), NoBudget)
    assert (first.spent.iterations, second.spent.iterations) == (3, 2)


@pytest.mark.parametrize("operation", ["converse", "converse_stream"])
def test_boto3(url, server, operation):
    keys = {"aws_access_key_id": "k", "aws_secret_access_key": "s", "region_name": "us-east-1"}
    client = pytest.importorskip("boto3").client("bedrock-runtime", endpoint_url=url, **keys)
    use = {"toolUse": {"toolUseId": "left_open", "name": "search", "input": {}}}
    said = [("user", {"text": "Hi"}), ("assistant", use), ("user", {"text": "Well?"})]
    messages = [{"role": role, "content": [block]} for role, block in said]
    tool = {"toolSpec": {"name": "search", "inputSchema": {"json": {"type": "object"}}}}
    ask = getattr(guard_client(client), operation)
    with pytest.raises(Stopped) as caught, Budget(iterations=2, dollars=1):
        while True:
            list(
                ask(modelId=NOVA, messages=messages, toolConfig={"tools": [tool]}).get("stream", ())
            )
    assert (caught.value.spent.tokens, len(server.calls)) == (2000, 2)
    assert caught.value.partial == ["An answer."] * 2


@pytest.mark.parametrize("asynchronous", [False, True])
def test_responses_over_a_websocket(server, asynchronous):
    import openai
    from websockets.sync.server import serve

    def answer(connection):
        for message in connection:
            turn = WebSocketTurn("ws://provider.invalid/v1/responses", {}, message)
            request = SimpleNamespace(method="POST", headers={}, content=turn.request.body)
            request.url = turn.request.url
            for _, piece in server.respond(request).body:
                for event in turn.messages(piece):
                    connection.send(event)

    def talk(base):
        with openai.OpenAI(api_key="k", base_url=base).responses.connect() as connection:
            while True:
                connection.send({"type": "response.create", "model": "m", "input": "Hi"})
                next(event for event in connection if event.type == "response.completed")

    async def atalk(base):
        async with openai.AsyncOpenAI(api_key="k", base_url=base).responses.connect() as connection:
            while True:
                await connection.send({"type": "response.create", "model": "m", "input": "Hi"})
                while (await connection.recv()).type != "response.completed":
                    pass

    server.says(Reply("An answer.", usage=USAGE))
    with serve(answer, "127.0.0.1", 0) as listener, guard_all():
        threading.Thread(target=listener.serve_forever).start()
        base = f"http://127.0.0.1:{listener.socket.getsockname()[1]}/v1"
        with pytest.raises(Stopped) as caught, Budget(iterations=2):
            asyncio.run(atalk(base)) if asynchronous else talk(base)
    assert (caught.value.spent.tokens, len(server.calls)) == (2000, 2)
