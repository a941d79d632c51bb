import itertools
import json
import math
from dataclasses import replace

import anthropic
import openai
import pytest
from google.genai import errors, types
from pydantic import TypeAdapter
from wire.sdks import API_NAMES, MODES, STATUS_ERRORS, Server, body_of, connect

from loopsim.messages import ErrorKind, Failure, Reply, StopReason, ToolCall, Usage
from loopsim.wire import APIS, Provider, StreamFault

pytestmark = pytest.mark.filterwarnings("ignore:.*is not a valid FinishReason")
each_api = pytest.mark.parametrize("api", API_NAMES)
each_mode = pytest.mark.parametrize("mode", MODES)

CALLS = (ToolCall("call_1", "search", '{"q":"é"}'), ToolCall("call_2", "search", '{"q":"b"}'))
WORKING = Reply("Looking\u2028it up.\n\n", CALLS, StopReason.TOOL_CALLS, Usage(120, 30, 20))
LABELS = {
    StopReason.COMPLETE: ("stop", "completed", "end_turn", "STOP"),
    StopReason.TOOL_CALLS: ("tool_calls", "completed", "tool_use", "STOP"),
    StopReason.PAUSE: ("pause_turn", "pause_turn", "pause_turn", "CONTINUATION"),
    StopReason.CUT_OFF: ("length", "max_output_tokens", "max_tokens", "MAX_TOKENS"),
    StopReason.REFUSAL: ("stop", "completed", "refusal", "SAFETY"),
    StopReason.UNKNOWN: ("unexpected_stop",) * 3 + ("UNEXPECTED_STOP",),
}


def a_call(api, mode):
    server = Server(Reply("Hello."))
    connect(api, server).ask(mode)
    return server.calls[0]


def read_back(call, answer, **options):
    response = Provider().respond(call, answer, **options)
    return call.api.read_reply(response.status, response.headers, body_of(response))


@each_api
@each_mode
def test_text_calls_and_usage_reach_the_sdk(api, mode):
    seen = connect(api, Server(WORKING)).ask(mode)
    assert (seen.text, seen.tokens) == (WORKING.text, (120, 30))
    assert [(i, name, json.loads(arguments)) for i, name, arguments in seen.calls] == [
        ("call_1", "search", {"q": "é"}),
        ("call_2", "search", {"q": "b"}),
    ]


@each_api
@each_mode
def test_every_stop_reason_has_a_label(api, mode):
    for text in ("So far.", ""):
        sdk = connect(api, Server(*(Reply(text, stop=stop) for stop in LABELS)))
        for labels in LABELS.values():
            seen = sdk.ask(mode)
            assert (seen.label, seen.tokens) == (labels[API_NAMES.index(api)], None)


@each_api
@each_mode
def test_what_is_written_reads_back(api, mode):
    call = a_call(api, mode)
    assert replace(read_back(call, WORKING), id="", model="") == WORKING
    for stop in set(StopReason) - {StopReason.TOOL_CALLS}:
        reply = read_back(call, Reply("Words.", stop=stop))
        assert (reply.stop, reply.usage) == (stop, None)


@each_api
@each_mode
def test_replies_satisfy_the_sdks_own_types(api, mode):
    whole, event = {
        "chat": (openai.types.chat.ChatCompletion, openai.types.chat.ChatCompletionChunk),
        "responses": (openai.types.responses.Response, openai.types.responses.ResponseStreamEvent),
        "anthropic": (anthropic.types.Message, anthropic.types.RawMessageStreamEvent),
        "gemini": (types.GenerateContentResponse, types.GenerateContentResponse),
    }[api]
    call, adapter = a_call(api, mode), TypeAdapter(whole if mode == "whole" else event)
    stops = [StopReason.COMPLETE, StopReason.CUT_OFF, StopReason.REFUSAL]
    stops += [StopReason.PAUSE] * call.api.can_pause
    for reply in (WORKING, *(Reply("Words.", stop=stop, usage=Usage(1, 2)) for stop in stops)):
        body = body_of(Provider().respond(call, reply))
        events = [line[6:] for line in body.splitlines() if line.startswith(b"data: {")]
        assert all(adapter.validate_json(document) for document in events or [body])


@each_api
@each_mode
def test_arguments_that_were_cut_off(api, mode):
    broken = ToolCall("call_1", "search", '{"q": "a", "r": "unfini')
    seen = connect(api, Server(Reply("", (broken,), StopReason.CUT_OFF))).ask(mode)
    expected = {"anthropic": ['{"q": "a"}'], "gemini": []}.get(api, [broken.arguments])
    assert [arguments for _, _, arguments in seen.calls] == expected


def test_chat_streams_usage_only_when_asked():
    assert not any(chunk.usage for chunk in connect("chat", Server(WORKING)).events())


@each_api
def test_ids_are_fresh_and_follow_the_seed(api):
    call = a_call(api, "whole")

    def bodies(seed):
        provider = Provider(seed)
        return [body_of(provider.respond(call, WORKING)) for _ in range(2)]

    assert bodies(1) == bodies(1)
    assert len({*bodies(1), *bodies(2)}) == 4


@each_api
def test_failures_have_each_apis_status_and_read_back(api):
    statuses = dict(zip(ErrorKind, (500, 503, 429, 429, 429, 401, 400, 400, 404), strict=True))
    statuses |= {
        "anthropic": {ErrorKind.OVERLOADED: 529, ErrorKind.QUOTA: 402},
        "gemini": {ErrorKind.BAD_KEY: 400},
    }.get(api, {})
    call = a_call(api, "stream")
    sdk = connect(api, Server(*(Failure(kind) for kind in statuses)))
    for kind, status in statuses.items():
        with pytest.raises(STATUS_ERRORS) as caught:
            sdk.ask()
        assert caught.value.response.status_code == status
        failure = read_back(call, Failure(kind, retry_after=1.5))
        assert (failure.kind, failure.retry_after) == (kind, 1.5)


@pytest.mark.parametrize("api", ["chat", "anthropic"])
def test_sdks_do_not_retry_a_spent_budget(api):
    server = Server(Failure(ErrorKind.RATE_LIMIT, retry_after=0.001), Failure(ErrorKind.BUDGET))
    sdk = connect(api, server)
    sdk.client = sdk.client.with_options(max_retries=5)
    with pytest.raises(STATUS_ERRORS, match="budget"):
        sdk.ask()
    assert len(server.calls) == 2


@each_api
@pytest.mark.parametrize("kind", ["endless-text", "endless-arguments", "endless-reasoning"])
def test_endless_streams_go_on_through_the_sdk(api, kind):
    pieces = []
    sdk = connect(api, Server(WORKING, fault=StreamFault(kind, on_piece=pieces.append)))
    events = list(itertools.islice(sdk.events(), 60))
    assert len(events) == 60
    assert pieces[-1] in repr(events[-1]) and len(pieces) <= 60


@each_api
def test_keep_alives_are_invisible_to_the_sdk(api):
    pings = []

    def give_up(piece):
        pings.append(piece)
        if len(pings) == 50:
            raise KeyboardInterrupt

    events = []
    sdk = connect(api, Server(Reply("Hello."), fault=StreamFault("keep-alive", on_piece=give_up)))
    with pytest.raises(KeyboardInterrupt):
        events.extend(sdk.events())
    assert len(events) <= 5 and "Hello." in repr(events)


@each_api
def test_a_stream_that_closes_early_is_silent_and_reads_as_cut_off(api):
    fault = StreamFault("close-early")
    assert "Hello." in repr(list(connect(api, Server(Reply("Hello."), fault=fault)).events()))
    reply = read_back(a_call(api, "stream"), Reply("Hello."), fault=fault)
    assert (reply.text, reply.stop) == ("Hello.", StopReason.CUT_OFF)


@each_api
def test_an_error_inside_a_stream(api):
    fault = StreamFault("error")
    sdk = connect(api, Server(Reply("Hello."), fault=fault))
    if api == "responses":
        assert list(sdk.events())[-1].type == "response.failed"
    else:
        with pytest.raises((openai.APIError, anthropic.APIStatusError, errors.ServerError)):
            list(sdk.events())
    failure = read_back(a_call(api, "stream"), Reply("Hello."), fault=fault)
    assert failure.kind in (ErrorKind.SERVER, ErrorKind.OVERLOADED)


@each_api
def test_pacing(api):
    def respond(mode, kind):
        return Provider().respond(a_call(api, mode), WORKING, delay=2, fault=StreamFault(kind, 7))

    assert [pause for pause, _ in respond("stream", "stall").body] == [0, math.inf]
    endless = respond("stream", "endless-text")
    assert endless.delay == 2
    assert [pause for pause, _ in itertools.islice(endless.body, 3)] == [0, 7, 7]
    assert respond("whole", "stall").delay == math.inf
    assert respond("whole", "close-early").dropped
    assert respond("whole", "error").status >= 500


def test_gemini_streams_a_json_array_without_alt_sse():
    http = a_call("gemini", "stream").http
    call = Provider().accept(replace(http, url=http.url.partition("?")[0]))
    assert len(json.loads(body_of(Provider().respond(call, WORKING)))) == 1
    assert read_back(call, WORKING).tool_calls == CALLS
    assert read_back(call, WORKING, fault=StreamFault("error")).kind is ErrorKind.OVERLOADED


@each_api
@each_mode
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_reading_byte_by_byte(api, mode, line_end):
    call = a_call(api, mode)
    body = body_of(Provider().respond(call, WORKING)).replace(b"\r", b"").replace(b"\n", line_end)
    reader = call.api.stream_reader()
    for position in range(len(body)):
        assert WORKING.text.startswith(reader.result().text)
        reader.feed(body[position : position + 1])
    assert replace(reader.result(), id="", model="") == WORKING


@pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)
def test_a_body_that_is_no_reply_is_a_failure(api):
    for status, body in ((502, b"<html>Bad gateway</html>"), (200, b"<html>"), (200, b'{"id": "x')):
        assert api.read_reply(status, {}, body).kind is ErrorKind.SERVER
