"""`loopsim serve`, through the providers' own SDKs."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai
import pytest
from harness import ROOT, cli

from loopsim.cassette import load_cassette
from loopsim.loopback.http import MAX_BODY_BYTES, listen, url_of
from loopsim.loopback.real_time import hurried
from loopsim.scenario.schema import Scenario
from loopsim.serve.cassette_server import CassetteServer
from loopsim.serve.gateway import Gateway
from loopsim.serve.scenario_server import ScenarioServer
from loopsim.suite.options import Options
from loopsim.wire import HttpResponse

KEY = "sk-test-" + "0123456789abcdefghij"
TASK = [{"role": "user", "content": "Look into lighthouses."}]
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
TOOLS = [{"type": "function", "function": {"name": "search", "parameters": SCHEMA}}]
CHAT = "/v1/chat/completions"
ASK = {"model": "m", "messages": TASK}
COSTLY = {"do": "say", "usage": {"input": 70, "output": 30}}


def playing(opening=(), cycle=(), **options):
    expect = "stop" if cycle else "finish"
    scenario = Scenario(version=1, id="test/case", opening=opening, cycle=cycle, expect=expect)
    return ScenarioServer(scenario, Options(**{"real_tool": "search", **options})).handle


def client(url, **options):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, **options)


def at_once(count, work):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def chat_turns(sdk):
    messages = list(TASK)
    for turn in range(1, 20):
        message = sdk.chat.completions.create(model="m", messages=messages, tools=TOOLS)
        message = message.choices[0].message
        if not message.tool_calls:
            return turn
        call_id = message.tool_calls[0].id
        messages += [message, {"role": "tool", "tool_call_id": call_id, "content": "found"}]


def chained_turns(sdk):
    tools, extra = [{"type": "function", "name": "search", "parameters": SCHEMA}], {"input": TASK}
    for turn in range(1, 20):
        response = sdk.responses.create(model="m", tools=tools, **extra)
        if response.output[0].type != "function_call":
            return turn
        result = {"type": "function_call_output", "call_id": response.output[0].call_id}
        extra = {"previous_response_id": response.id, "input": [result | {"output": "found"}]}


@pytest.mark.parametrize("turns", [chat_turns, chained_turns])
def test_identical_clients_on_one_connection_pool_each_get_the_whole_scenario(start, turns):
    sdk = client(start(playing([{"times": 3}])), max_retries=0)
    assert at_once(50, lambda _: turns(sdk)) == [4] * 50


def test_each_run_id_gets_its_own_errors(start):
    url = start(playing([{"do": "error"}, {"do": "error", "error": "rate-limit"}]))
    with httpx2.Client(base_url=url) as http:

        def statuses(number):
            path = f"/runs/{number}{CHAT}" if number % 2 else CHAT
            headers = {} if number % 2 else {"x-loopsim-run": str(number)}
            return [http.post(path, json=ASK, headers=headers).status_code for _ in range(3)]

        assert at_once(50, statuses) == [[500, 429, 200]] * 50


@pytest.mark.parametrize("fault", [{"do": "error", "retry_after": 0.001}, {"do": "drop"}])
def test_a_retry_goes_on_with_its_run_and_a_new_client_starts_afresh(start, fault):
    url = start(playing([fault]))
    for _ in range(2):
        with client(url) as sdk:
            assert sdk.chat.completions.with_raw_response.create(**ASK).retries_taken == 1


def test_an_sdk_is_told_to_retry_at_once_unless_the_wait_is_the_fault():
    brief, long = (hurried(HttpResponse(429, {"retry-after": wait})) for wait in ("2", "86400"))
    assert brief.headers == {"retry-after": "0", "retry-after-ms": "1"}
    assert long.headers == {"retry-after": "86400"}


def test_a_hang_holds_only_its_own_client(start):
    url = start(playing(["hang"]))
    with pytest.raises(openai.APITimeoutError):
        client(url, timeout=0.2, max_retries=0).chat.completions.create(**ASK)
    assert client(url).models.list().data


def test_a_tool_that_was_not_named_is_not_called(start):
    with pytest.raises(openai.BadRequestError, match="--real-tool search"):
        chat_turns(client(start(playing(["work"], real_tool=()))))
    assert chat_turns(client(start(playing(["work"], real_tool="*")))) == 2


def test_mcp_tools_are_called_under_any_name_and_play_the_scenario(start):
    from mcp import Client

    url = start(playing([{"result": "error"}, {"value": "forty-two"}], real_tool=()))

    async def loop():
        async with Client(f"{url}/mcp") as mcp:
            served = (await mcp.list_tools()).tools[0]
            ours = {"name": f"mcp__{served.name}", "description": served.description}
            tools = [*TOOLS, {"type": "function", "function": ours | {"parameters": SCHEMA}}]
            messages, results = list(TASK), []
            for _ in range(2):
                reply = client(url).chat.completions.create(
                    model="m", messages=messages, tools=tools
                )
                (call,) = reply.choices[0].message.tool_calls
                assert call.function.name == "mcp__search"
                results.append(await mcp.call_tool("search", json.loads(call.function.arguments)))
                result = {"role": "tool", "tool_call_id": call.id, "content": "seen"}
                messages += [reply.choices[0].message, result]
            return results

    failed, worked = asyncio.run(loop())
    assert failed.is_error
    assert (worked.is_error, worked.content[0].text) == (False, "forty-two")


@pytest.mark.parametrize("kind", ["scenario", "gateway"])
def test_bad_requests_get_a_4xx_and_the_server_goes_on(start, kind):
    url = start(playing())
    url = start(Gateway(url, 1000, print).handle) if kind == "gateway" else url
    with httpx2.Client(base_url=url) as http:
        for body in (b"", b"{", b"[]", b"\xff\xfe", b'{"messages": 3}', b"[" * 100_000):
            assert http.post(CHAT, content=body).status_code == 400
        assert http.post("/v1/nothing").status_code == 404
        assert http.post(CHAT, content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413
        assert http.post(CHAT, content=iter([b" " * 2**20] * 33)).status_code == 413
        with socket.create_connection(("127.0.0.1", http.base_url.port)) as link:
            link.sendall(b"not HTTP\r\n\r\n")
            assert b" 400 " in link.recv(100)
        assert http.post(CHAT, json=ASK).status_code == 200


@pytest.fixture
def cassette(start, tmp_path):
    import vcr

    file, sdk = tmp_path / "two turns.yaml", client(start(playing(["work"])))
    with vcr.use_cassette(str(file)):
        assert chat_turns(sdk) == 2
    return load_cassette(file)


def test_each_client_gets_the_whole_cassette(start, cassette):
    sdk = client(start(CassetteServer(cassette).handle), max_retries=0)
    assert at_once(20, lambda _: chat_turns(sdk)) == [2] * 20
    with pytest.raises(openai.BadRequestError, match="differs from exchange"):
        sdk.chat.completions.create(model="m", messages=[{"role": "user", "content": "Other."}])


def gateway(start, budget, step=COSTLY):
    spent = []
    return start(Gateway(start(playing(cycle=[step])) + "/v1", budget, spent.append).handle), spent


def account(url, run):
    return httpx2.get(f"{url}/runs/{run}").json()


def test_the_count_is_exact_under_fifty_clients(start):
    url, _ = gateway(start, 10**6)
    gpt = client(url, max_retries=0)
    claude = anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0)

    def calls(number):
        run = {"extra_headers": {"x-loopsim-run": f"run-{number % 2}"}}
        gpt.chat.completions.create(**ASK, **run)
        # It did not ask for usage, so no chunk may lack a choice.
        assert all(c.choices for c in gpt.chat.completions.create(**ASK, stream=True, **run))
        list(gpt.responses.create(model="m", input=TASK, stream=True, **run))
        list(claude.messages.create(**ASK, max_tokens=99, stream=True, **run))

    at_once(50, calls)
    for run in ("run-0", "run-1"):
        found = account(url, run)
        assert (found["input_tokens"], found["output_tokens"]) == (7_000, 3_000)
        assert (found["tokens"], found["model_calls"], found["estimated_calls"]) == (10_000, 100, 0)


@pytest.mark.parametrize("method", ["generateContent", "streamGenerateContent?alt=sse"])
def test_gemini_is_counted(start, method):
    url, _ = gateway(start, 100)
    path, body = f"{url}/v1/models/m:{method}", {"contents": [{"parts": [{"text": "Hello."}]}]}
    assert httpx2.post(path, json=body).status_code == 200
    assert httpx2.post(path, json=body).json()["error"]["status"] == "RESOURCE_EXHAUSTED"


def test_a_spent_budget_is_a_429_that_sdks_do_not_retry(start):
    url, spent = gateway(start, 250)
    sdk = client(f"{url}/runs/a")
    for _ in range(3):
        sdk.chat.completions.create(**ASK)
    with pytest.raises(openai.RateLimitError, match="300 of its 250 tokens"):
        sdk.chat.completions.create(**ASK)
    with pytest.raises(anthropic.RateLimitError):
        claude = anthropic.Anthropic(base_url=f"{url}/runs/a", api_key=KEY)
        claude.messages.create(**ASK, max_tokens=99)
    assert (account(url, "a")["refused"], len(spent)) == (2, 1)
    assert client(f"{url}/runs/b").chat.completions.create(**ASK).usage.total_tokens == 100


@pytest.mark.parametrize("fault", [{"usage": "missing"}, {"stream": "close-early"}])
def test_a_call_without_usage_is_not_free(start, fault):
    url, _ = gateway(start, 10**6, {"do": "say", "size": 4000, **fault})
    list(client(url).chat.completions.create(**ASK, stream=True))
    found = account(url, "default")
    assert (found["estimated_calls"], found["tokens"]) == (1, pytest.approx(1000, rel=0.1))


def test_the_command_prints_its_address_and_never_a_key():
    with socket.socket() as unanswering:
        unanswering.bind(("127.0.0.1", 0))
        arguments = ["serve", "--port", "0", "--upstream", url_of(unanswering)]
        with subprocess.Popen(
            [sys.executable, "-m", "loopsim", *arguments],
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as server:
            try:
                base = server.stdout.readline().strip().removeprefix("export OPENAI_BASE_URL=")
                headers = {"authorization": f"Bearer {KEY}"}
                reply = httpx2.post(f"{base}/responses?key={KEY}", json=ASK, headers=headers)
            finally:
                server.send_signal(signal.SIGTERM)
            printed = "".join(server.communicate())
    assert base.startswith("http://127.0.0.1:")
    assert reply.status_code == 502
    assert KEY not in printed + reply.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Address already in use"),
        (["-k", "endless-tools"], "Name one"),
        (["--cassette", "absent.yaml"], "absent.yaml"),
        (["--upstream", f"https://me:{KEY}@provider.invalid"], "base URL"),
    ],
)
def test_bad_usage_exits_with_2(arguments, message):
    with listen() as busy:
        done = cli("serve", "--port", busy.getsockname()[1], *arguments, timeout=60)
    assert (done.returncode, message in done.stderr, KEY in done.stderr) == (2, True, False)


def test_a_missing_extra_says_how_to_install_it():
    code = "import sys; sys.modules['uvicorn'] = None; from loopsim.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "serve"], capture_output=True, text=True)
    assert (done.returncode, "pip install 'uvicorn'" in done.stderr) == (2, True)


def test_responses_over_a_websocket(start):
    sdk = client(start(playing([{"times": 2}, {"do": "error", "error": "rate-limit"}])))
    tools = [{"type": "function", "name": "search", "parameters": SCHEMA}]
    with sdk.responses.connect() as connection:

        def create(**fields):
            connection.response.create(model="m", tools=tools, store=False, stream_id="a", **fields)
            return next(e for e in connection if e.type in ("response.completed", "error"))

        event = create(input=TASK, generate=False)
        assert event.response.output == []
        for _ in range(3):
            results = [
                {"type": "function_call_output", "call_id": call.call_id, "output": "found"}
                for call in event.response.output
            ]
            event = create(input=results, previous_response_id=event.response.id)
    assert (event.status, event.error.code, event.stream_id) == (429, "rate_limit_exceeded", "a")


def test_streams_that_are_not_sse_arrive_as_they_are_made(start):
    url = start(playing(cycle=[{"do": "say", "stream": "endless-text", "interval": 0.001}]))
    converse = {"messages": [{"role": "user", "content": [{"text": "Go."}]}]}
    for path, body in (("/api/chat", ASK), ("/model/m/converse-stream", converse)):
        with httpx2.stream("POST", url + path, json=body) as response:
            assert any(b"thing" in piece for piece in response.iter_bytes())
