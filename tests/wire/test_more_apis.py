"""Bedrock, Ollama, Cohere, Interactions and Completions, through their own SDKs."""

import base64
import itertools
import json
import math
from dataclasses import replace

import pytest
from botocore.eventstream import EventStreamBuffer
from botocore.exceptions import ClientError
from wire.sdks import HOST, MODES, MORE_SDKS, SCHEMA, Server, body_of, connect, post

from loopsim.messages import ErrorKind, Failure, Message, Reply, StopReason, ToolCall, Usage
from loopsim.wire import Provider, StreamFault, find_api, model_service, sdk_arguments

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
each_api = pytest.mark.parametrize("api", MORE_SDKS)
each_mode = pytest.mark.parametrize("mode", MODES)

CALLS = (ToolCall("call_1", "search", '{"q":"é"}'), ToolCall("call_2", "search", '{"q":"b"}'))
WORKING = Reply("Looking\u2028it up.\n\n", CALLS, StopReason.TOOL_CALLS, Usage(120, 30))
DONE = Reply("Done.", usage=Usage(5, 2))


def a_call(api, mode):
    server = Server(DONE)
    connect(api, server).ask(mode)
    return server.calls[0]


def read_back(call, answer, **options):
    response = Provider().respond(call, answer, **options)
    return call.api.read_reply(response.status, response.headers, body_of(response))


@each_api
@each_mode
def test_a_tool_loop_goes_round(api, mode):
    server = Server(WORKING, DONE)
    sdk = connect(api, server)
    seen = sdk.ask(mode)
    assert (seen.text, seen.tokens) == (WORKING.text, (120, 30))
    assert [json.loads(arguments) for _, _, arguments in seen.calls] == [{"q": "é"}, {"q": "b"}]
    sdk.answer(seen, ["one", "two"])
    assert sdk.ask(mode).text == "Done."

    call = server.calls[-1]
    request = call.request
    assert (call.api.name, request.system, request.stream) == (api, "Be brief.", mode == "stream")
    assert request.model == sdk.options().get("model", "us.amazon.nova-pro-v1:0")
    assert [(tool.name, tool.parameters["required"]) for tool in request.tools] == [
        ("search", ["q"])
    ]
    assert list(request.messages) == [
        Message("user", "Find it."),
        WORKING.as_message(),
        Message("tool", "one", call_id="call_1"),
        Message("tool", "two", call_id="call_2"),
    ]


@each_api
def test_a_missing_result_is_refused_where_the_provider_refuses_it(api):
    server = Server(WORKING, DONE)
    sdk = connect(api, server)
    sdk.answer(sdk.ask(), ["only one"])
    if api == "ollama":
        assert sdk.ask().text == "Done."
        return
    with pytest.raises(Exception, match=r"call_2|number of function response"):
        sdk.ask()
    refused = server.calls[-1]
    added = sdk_arguments.history_items(refused.api, [Message("tool", "two", call_id="call_2")])
    body = json.loads(refused.http.body)
    body[refused.api.history_key] += added
    assert server.provider.accept(post(refused.http.url, body)).rejection is None


@each_api
@each_mode
def test_what_is_written_reads_back_byte_by_byte(api, mode):
    call = a_call(api, mode)
    reader, body = call.api.stream_reader(), body_of(Provider().respond(call, WORKING))
    for position in range(len(body)):
        reader.feed(body[position : position + 1])
    assert reader.ended or mode == "whole"
    assert replace(reader.result(), id="", model="") == WORKING
    for stop in (StopReason.COMPLETE, StopReason.CUT_OFF, StopReason.UNKNOWN):
        assert read_back(call, Reply("Words.", stop=stop)).stop is stop


@each_api
def test_failures_reach_the_sdk_and_read_back(api):
    call = a_call(api, "whole")
    for kind in ErrorKind:
        failure = read_back(call, Failure(kind))
        assert failure.kind is kind or (kind, failure.kind) == (ErrorKind.BUDGET, ErrorKind.QUOTA)
    with pytest.raises(Exception, match="No good"):
        connect(api, Server(Failure(ErrorKind.INVALID_REQUEST, "No good."))).ask()


@each_api
def test_streams_that_go_wrong(api):
    for kind in ("endless-text", "endless-arguments", "endless-reasoning"):
        events = connect(api, Server(WORKING, fault=StreamFault(kind))).events()
        assert "thing" in repr(list(itertools.islice(events, 20))[-10:])
    call = a_call(api, "stream")
    cut = read_back(call, Reply("Hello."), fault=StreamFault("close-early"))
    assert (cut.text, cut.stop) == ("Hello.", StopReason.CUT_OFF)
    failed = read_back(call, Reply("Hello."), fault=StreamFault("error"))
    assert failed.stop is StopReason.UNKNOWN if api == "cohere" else failed.retryable
    _, (pause, _) = itertools.islice(
        Provider().respond(call, DONE, fault=StreamFault("keep-alive")).body, 2
    )
    assert math.isinf(pause) == (api in ("converse", "invoke-anthropic", "ollama"))


def test_boto3_raises_bedrocks_own_exceptions():
    sdk = connect("converse", Server(Failure(ErrorKind.RATE_LIMIT)))
    with pytest.raises(sdk.client.exceptions.ThrottlingException):
        sdk.ask()
    with pytest.raises(ClientError, match="internalServerException"):
        list(connect("converse", Server(DONE, fault=StreamFault("error"))).events())


@pytest.mark.parametrize(
    ("model", "content", "tools"),
    [
        ("us.amazon.nova-lite-v1%3A0", [{"text": "Hi."}], {}),
        ("openai.gpt-oss-20b-1%3A0", "Hi.", {"tools": [{"function": {"name": "search"}}]}),
        ("arn%3Aaws%3Abedrock%3A%3A%3Aapplication-inference-profile%2Fx", "Hi.", {}),
    ],
)
def test_invoke_model_speaks_each_familys_dialect(model, content, tools):
    body = {"messages": [{"role": "user", "content": content}], **tools}
    for ending in ("invoke", "invoke-with-response-stream"):
        call = Provider().accept(post(f"{HOST}/model/{model}/{ending}", body))
        assert call.request.messages == (Message("user", "Hi."),)
        assert replace(read_back(call, WORKING), id="", model="") == WORKING
    frames = EventStreamBuffer()
    frames.add_data(body_of(Provider().respond(call, DONE)))
    assert b"Done." in b"".join(base64.b64decode(json.loads(f.payload)["bytes"]) for f in frames)


@each_mode
def test_apis_that_take_one_prompt(mode):
    server, stream = Server(DONE, DONE), mode == "stream"
    openai, ollama = connect("chat", server).client, connect("ollama", server).client
    completion = openai.completions.create(model="m", prompt="Go on", stream=stream)
    assert "".join(c.choices[0].text for c in (completion if stream else [completion])) == "Done."
    generated = ollama.generate("m", "Go on", stream=stream)
    assert "".join(part.response for part in (generated if stream else [generated])) == "Done."
    for call in server.calls:
        assert call.request.messages == (Message("user", "Go on"),)
        assert read_back(call, DONE).text == "Done."


def test_side_endpoints():
    ollama, cohere = (connect(api, Server()).client for api in ("ollama", "cohere"))
    assert len(ollama.embed("m", ["a", "b"]).embeddings) == 2
    assert ollama.list().models and "tools" in ollama.show("m").capabilities
    embedded = cohere.embed(model="m", input_type="search_query", texts=["a"])
    assert len(embedded.embeddings.float_[0]) == 1024


def test_structured_output_and_forced_tools():
    user = {"role": "user", "content": "Hi."}
    converse = {
        "messages": [{"role": "user", "content": [{"text": "Hi."}]}],
        "toolConfig": {"toolChoice": {"tool": {"name": "search"}}},
        "outputConfig": {
            "textFormat": {"structure": {"jsonSchema": {"schema": json.dumps(SCHEMA)}}}
        },
    }
    cohere = {
        "tool_choice": "REQUIRED",
        "response_format": {"type": "json_object", "json_schema": SCHEMA},
    }
    interactions = {
        "input": "Hi.",
        "generation_config": {"tool_choice": "any"},
        "response_format": {"type": "text", "mime_type": "application/json", "schema": SCHEMA},
    }
    for path, body, choice in (
        ("/model/m/converse", converse, "required"),
        ("/v2/chat", {"messages": [user], **cohere}, "required"),
        ("/v1beta/interactions", interactions, "required"),
        ("/api/chat", {"model": "m", "messages": [user], "format": SCHEMA}, "auto"),
    ):
        request = Provider().accept(post(HOST + path, body)).request
        assert (request.output_schema, request.tool_choice) == (SCHEMA, choice)


def test_what_is_not_spoken_has_a_name():
    llama = "/model/meta.llama3-8b-instruct-v1%3A0/invoke"
    assert find_api("POST", llama) is None and "InvokeModel" in model_service(
        "x.invalid", 443, llama
    )
    assert model_service("api.x.invalid", 443, transport="gRPC") == "xAI over gRPC"
    assert "Realtime" in model_service("gateway.invalid", 443, "/v1/realtime?model=m")
    assert model_service("localhost", 11434) == "Ollama"
    assert model_service("db.invalid", 5432) is None
    assert model_service("traces.invalid", 4317, transport="gRPC") is None
