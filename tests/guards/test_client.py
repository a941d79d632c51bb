import asyncio
import pickle
import threading
from contextlib import nullcontext
from itertools import product

import httpx2
import pytest

from loopsim.guards import Budget, Reason, Stopped, guard_client
from loopsim.messages import (
    ErrorKind,
    Failure,
    Message,
    Reply,
    Request,
    StopReason,
    ToolCall,
    ToolSpec,
    Usage,
)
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
    server.says(Reply("again"))
    client = sdk.client(guard_client(server.http_client(asynchronous=True)), asynchronous=True)

    async def loop(said="go"):
        async with Budget():
            while True:
                reply = await sdk.say(getattr(client, "aio", client), said, stream=stream)
                said = "again"  # its own reply comes back to it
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


def scripted(*replies):
    """A guarded client whose requests get these JSON documents in turn."""
    documents = iter(replies)
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=next(documents)))
    return guard_client(httpx2.Client(transport=transport, base_url="https://provider.invalid"))


@pytest.mark.parametrize(
    ("path", "reply", "tokens"),
    [
        ("/v9/think", {"usage": {"prompt_tokens": 70, "completion_tokens": 30}}, 100),
        ("/v9/think", {"odd": "x" * 4000}, pytest.approx(2000, rel=0.05)),
        ("/v1/chat/completions", ["x" * 4000], pytest.approx(2000, rel=0.05)),
        ("/model/new.family/invoke", {"generation": "x" * 4000}, pytest.approx(2000, rel=0.05)),
        ("/v1/embeddings", {"usage": {"prompt_tokens": 70}}, 0),
    ],
)
def test_a_call_that_we_cannot_parse_is_not_free(path, reply, tokens):
    with Budget(dollars=1) as budget:
        scripted(reply).post(path, json={"model": "m", "prompt": "y" * 4000})
    spent = budget.spent
    assert (spent.tokens, spent.iterations, spent.dollars > 0) == (tokens, *[tokens != 0] * 2)


def test_a_background_call_is_charged_once_when_it_is_fetched():
    queued = {"id": "resp_1", "object": "response", "status": "queued", "output": []}
    usage = {"input_tokens": 1_500_000, "output_tokens": 500_000}
    http = scripted(*[queued] * 9, *[queued | {"status": "completed", "usage": usage}] * 2)
    with Budget() as budget:
        http.post("/v1/responses", json={"model": "m", "input": "Go", "background": True})
        for _ in range(10):
            http.get("/v1/responses/resp_1")
    assert (budget.spent.iterations, budget.spent.tokens) == (1, 2_000_000)


def test_the_stop_passes_an_sdk_that_retries_whatever_send_raises(server):
    """As openai 1 and 2 and anthropic 0.x do."""
    http, budget = server.http_client(), Budget(iterations=1)
    budget.step()
    url, body = "https://provider.invalid/v1/responses", {"model": "m", "input": "Go"}
    response = guard_client(http, budget).post(url, json=body, headers={"x-stainless-lang": "py"})
    with pytest.raises(Stopped, match="1 model calls"):
        response.raise_for_status()


@pytest.mark.parametrize("sdk", ["anthropic"], indirect=True)
def test_pauses_with_no_text_are_no_stall(sdk, server):
    server.says(Reply(stop=StopReason.PAUSE))
    client = sdk.client(guard_client(server.http_client()))
    with Budget() as budget:
        for n in range(15):
            sdk.say(client, "x" * 40 * (n + 1))
    assert budget.warning is None


LABEL = "This picture shows a cat."


def image(n):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{n:08}"}}


def samples(n, history):
    return [{"role": "user", "content": "Is this a cat or a dog?"}]


def samples_of_a_set_phrase(n, history):
    return [{"role": "user", "content": f"If it is a cat, say: {LABEL}"}]


def samples_after_a_tool(n, history):
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    turn = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "fur"},
    ]
    return [{"role": "system", "content": "You are a judge." * n}, *samples(n, history), *turn]


def labels(n, history):
    return [*history, {"role": "user", "content": [{"type": "text", "text": "Label."}, image(n)]}]


def clicks(n, history):
    if not history:
        return samples(n, history)
    result = {"role": "tool", "tool_call_id": history[-1]["tool_calls"][0]["id"], "content": "ok"}
    return [*history, result, {"role": "user", "content": [image(n)]}]


@pytest.mark.parametrize(
    ("ask", "changes"),
    [
        *product([samples, samples_of_a_set_phrase, samples_after_a_tool], [True]),
        *product([labels, clicks], [True, False]),
    ],
)
def test_healthy_shapes_finish_and_their_stuck_twins_do_not(server, ask, changes):
    server.script = lambda n: server.tool_call("click") if ask is clicks else Reply(LABEL)
    http, history = guard_client(server.http_client()), []
    with nullcontext() if changes else pytest.raises(Stopped, match="progress"), Budget():
        for n in range(20):
            body = {"model": "m", "messages": ask(n * changes, history)}
            reply = http.post("https://provider.invalid/v1/chat/completions", json=body).json()
            history = [*body["messages"], reply["choices"][0]["message"]]


def test_calls_that_a_stop_left_open_are_answered_on_the_next_turn(sdk, server):
    calls = (ToolCall("call_a", "search"), ToolCall("call_b", "search"))
    earlier = [Message("assistant", "", calls[:1]), Message("tool", "Found.", call_id="call_a")]
    history = [
        Message("user", "Go"),
        *earlier,
        Message("assistant", "", calls),
        Message("user", "?"),
    ]
    server.says(Reply("Here it is."))
    with Budget():
        sdk.model(guard_client(server.http_client())).complete(Request(history))
    roles = [message.role for message in server.calls[0].request.messages]
    assert roles == ["user", "assistant", "tool", "assistant", "tool", "tool", "user"]


def test_a_soft_landing_changes_the_last_requests(sdk, server):
    server.script = lambda n: Reply(f"Answer {n}")
    model = sdk.model(guard_client(server.http_client()))
    request = Request([Message("user", "Go")], tools=[ToolSpec("search")])
    with pytest.raises(Stopped) as caught, Budget(iterations=10, soft_landing=True):
        for _ in range(10):
            model.complete(request)
    sent = [call.request for call in server.calls]
    assert [r.tool_choice for r in sent] == ["auto"] * 9 + ["none"]
    assert [r.messages[-1].text[-5:] for r in sent] == ["Go"] * 8 + ["soon.", "done."]
    assert (caught.value.reason, caught.value.answer) == (Reason.ITERATIONS, "Answer 9")


def test_a_langgraph_checkpoint_serves_the_turn_after_a_stop(server):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    def search(query: str) -> str:
        """Runs until the budget is gone."""
        budget.stop(Reason.TIME, "out of time")

    model = ChatOpenAI(
        model="m",
        api_key="k",
        base_url="https://provider.invalid/v1",
        http_client=guard_client(server.http_client()),
    )
    agent = create_agent(model, [search], checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "t"}}
    server.says(server.tool_call(query="cats"), Reply("Back again."))
    with pytest.raises(Stopped), Budget() as budget:
        agent.invoke({"messages": [("user", "Go")]}, thread)
    assert agent.get_state(thread).values["messages"][-1].tool_calls
    for _ in range(2):
        with Budget():
            state = agent.invoke({"messages": [("user", "Well?")]}, thread)
        assert state["messages"][-1].text == "Back again."
