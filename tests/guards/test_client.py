import asyncio
import pickle
import threading

import pytest

from loopsim.guards import Budget, Reason, Stopped, guard_client
from loopsim.messages import ErrorKind, Failure, Reply, Usage
from loopsim.wire import StreamFault

only_chat = pytest.mark.parametrize("sdk", ["chat"], indirect=True)


@pytest.mark.parametrize("stream", [False, True])
def test_tokens_are_charged_and_the_stop_is_not_retried(sdk, server, stream, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("the SDK retried"))
    server.script = lambda n: Reply(f"{n}" * 4000, usage=Usage(1, 1000))
    budget = Budget(tokens=2500)
    client = sdk.client(guard_client(server.http_client(), budget))
    with pytest.raises(Stopped) as caught:
        for _ in range(9):
            list(sdk.say(client, stream=stream))
    stop = pickle.loads(pickle.dumps(caught.value))
    assert (stop.reason, stop.spent.tokens, len(server.calls)) == (Reason.TOKENS, 3003, 3)
    assert stop.partial[-1] == "2" * 4000


@pytest.mark.parametrize("stream", [False, True])
def test_async_clients(sdk, server, stream):
    said = "I will look into that again."
    server.says(Reply(said))
    client = sdk.client(guard_client(server.http_client(asynchronous=True)), asynchronous=True)

    async def loop():
        async with Budget():
            while True:
                reply = await sdk.say(getattr(client, "aio", client), said, stream=stream)
                if stream:
                    _ = [event async for event in reply]

    with pytest.raises(Stopped) as caught:
        asyncio.run(loop())
    assert (caught.value.reason, len(server.calls)) == (Reason.PROGRESS, 4)


def test_an_endless_stream_is_cut_and_its_start_kept(sdk, server):
    server.says(Reply("The start. ", usage=Usage(1, 1)))
    server.fault = StreamFault("endless-text")
    client = sdk.client(guard_client(server.http_client()))
    with pytest.raises(Stopped) as caught, Budget(tokens=500):
        list(sdk.say(client, stream=True))
    assert caught.value.reason is Reason.TOKENS
    assert caught.value.partial[-1].startswith("The start.")


@only_chat
def test_one_client_serves_many_runs_and_outlasts_a_catch_all_retry(sdk, server):
    server.says(Failure(ErrorKind.SERVER, retry_after=0.001))
    client = sdk.client(guard_client(server.http_client()))
    for limit in (4, 5):
        server.calls.clear()
        with pytest.raises(Stopped), Budget(iterations=limit):
            while True:
                try:
                    sdk.say(client)
                except Exception:
                    continue
        assert len(server.calls) == limit


def test_a_call_outside_any_budget_is_refused(sdk, server):
    with pytest.raises(RuntimeError, match="no budget is active"):
        sdk.say(sdk.client(guard_client(server.http_client())))
    assert not server.calls


@only_chat
def test_the_deadline_ends_a_hung_request(sdk, server):
    release = threading.Event()
    server.script = lambda n: release.wait() and Reply("late")
    client = sdk.client(guard_client(server.http_client(), Budget(seconds=0.05)))
    with pytest.raises(Stopped, match="deadline"):
        sdk.say(client)
    release.set()


@pytest.mark.parametrize("library", ["httpx2", "httpx"])
def test_repeats_are_seen_in_server_side_history_but_retries_are_not_repeats(server, library):
    failure = Failure(ErrorKind.SERVER)
    server.script = lambda n: failure if n in (1, 2, 3) else server.tool_call(query="x")
    http = guard_client(server.http_client(library))
    body = {"model": "m", "input": "go"}
    with pytest.raises(Stopped) as caught, Budget():
        while True:
            reply = http.post("https://provider.invalid/v1/responses", json=body).json()
            if reply.get("output"):
                result = {"call_id": reply["output"][0]["call_id"], "output": "same"}
                body["previous_response_id"] = reply["id"]
                body["input"] = [{"type": "function_call_output", **result}]
    assert (caught.value.reason, caught.value.partial) == (Reason.PROGRESS, ["same"] * 3)
    assert len(server.calls) == 3 + 3


def test_only_an_http_client_is_taken_and_only_once(server):
    with pytest.raises(TypeError, match="httpx2 or httpx client"):
        guard_client(object())
    with pytest.raises(ValueError, match="already guarded"):
        guard_client(guard_client(server.http_client()))
