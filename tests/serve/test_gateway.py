"""The gateway's store, and the calls that it once let through uncounted."""

import json

import httpx2
import pytest

from loopsim.errors import UsageError
from loopsim.messages import Reply, Usage
from loopsim.serve.gateway import Gateway
from loopsim.wire import Provider, find_api
from loopsim.wire.api import json_response

HELLO = [{"role": "user", "content": "Hello."}]
CHAT = "/v1/chat/completions"
ASK = {"model": "m", "messages": HELLO}
CONVERSE = {"messages": [{"role": "user", "content": [{"text": "Hello."}]}]}


@pytest.fixture
def upstream(start):
    """Each call costs 100 tokens. The model `strict` refuses `stream_options`, as Mistral has."""
    provider = Provider()

    async def handle(visit):
        handle.requests += 1
        if b"strict" in visit.body and b"stream_options" in visit.body:
            await visit.answer(json_response({"detail": "extra_forbidden"}, 422))
        elif find_api(visit.method, visit.request.url):
            call = provider.accept(visit.request)
            await visit.answer(provider.respond(call, Reply("Hi.", usage=Usage(70, 30))))
        else:
            await visit.answer(json_response({"usage": {"input_tokens": 70, "output_tokens": 30}}))

    handle.requests, handle.url = 0, start(handle)
    return handle


@pytest.fixture
def gateway(start, upstream):
    def gateway(budget=200, **options):
        url = start(Gateway(upstream.url, budget, len, **options).handle)
        return httpx2.Client(base_url=url, verify=False)

    return gateway


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/model/amazon.nova-pro-v1:0/converse", CONVERSE),
        ("/model/amazon.nova-pro-v1:0/converse-stream", CONVERSE),
        ("/api/chat", ASK),
        ("/v2/chat", ASK | {"stream": True}),
        ("/v1/interactions", {"model": "m", "input": "Hello.", "stream": True}),
        ("/v1/completions", {"model": "m", "prompt": "Hello.", "stream": True}),
        ("/v9/unheard-of", ASK),
    ],
)
def test_every_api_is_counted_and_refused(gateway, path, body):
    http = gateway()
    assert [http.post(path, json=body).status_code for _ in range(3)] == [200, 200, 429]
    found = http.get("/").json()
    assert (found["tokens"], found["model_calls"], found["estimated_calls"]) == (200, 2, 0)


def test_a_batch_is_refused_since_it_cannot_be_counted(gateway, upstream):
    reply = gateway().post("/v1/batches", json={"input_file_id": "file-1"})
    assert (reply.status_code, upstream.requests) == (400, 0)


def test_an_upstream_that_refuses_stream_options_is_asked_only_once(gateway, upstream):
    http, body = gateway(), json.dumps(ASK | {"model": "strict", "stream": True})
    assert [http.post(CHAT, content=body).status_code for _ in range(2)] == [200, 200]
    assert (upstream.requests, http.get("/").json()["model_calls"]) == (3, 2)


def test_gateways_share_a_store(gateway, tmp_path):
    first, second = (gateway(store=str(tmp_path / "counts"), period="month") for _ in range(2))
    statuses = [http.post(CHAT, json=ASK).status_code for http in (first, second, first)]
    assert statuses == [200, 200, 429]
    assert second.get("/health").json() == {"status": "ok"}


def test_with_the_store_down_nothing_passes_and_health_says_so(gateway, upstream, tmp_path):
    pytest.importorskip("redis")
    http = gateway(store=f"unix://:hunter2@{tmp_path}/absent")
    replies = [http.get("/health"), http.post(CHAT, json=ASK)]
    assert ([reply.status_code for reply in replies], upstream.requests) == ([503, 503], 0)
    assert "hunter2" not in "".join(reply.text for reply in replies)


def test_a_bad_period_is_a_usage_error():
    with pytest.raises(UsageError, match="period must be"):
        Gateway("https://provider.invalid", 1, print, period="fortnight")
