"""Usage in each shape that providers send."""

import json
from dataclasses import replace

import pytest
from wire.sdks import API_NAMES, MODES, MORE_SDKS, Server, body_of, connect

from loopsim.messages import Reply, StopReason, ToolCall, Usage
from loopsim.wire import Provider, find_api

USAGE = Usage(1000, 300, cached_tokens=600, cache_write_tokens=150, reasoning_tokens=200)
CALL = ToolCall("call_1", "search", '{"q":"a"}')
REPLY = Reply("Looking it up.", (CALL,), StopReason.TOOL_CALLS, USAGE)
NOT_ITEMISED = {
    "gemini": ["cache_write_tokens"],
    "interactions": ["cache_write_tokens"],
    "converse": ["reasoning_tokens"],
    "cohere": ["cache_write_tokens", "reasoning_tokens"],
    "ollama": ["cached_tokens", "cache_write_tokens", "reasoning_tokens"],
}


@pytest.mark.parametrize("api", [*API_NAMES, *MORE_SDKS])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("running_totals", [False, True])
def test_every_share_is_written_and_read(api, mode, running_totals):
    reply = replace(REPLY, running_totals=running_totals)
    server = Server(reply)
    seen = connect(api, server).ask(mode)
    assert (seen.text, len(seen.calls), seen.tokens) == (REPLY.text, 1, (1000, 300))
    [call] = server.calls
    read = call.api.read_reply(200, {}, body_of(Provider().respond(call, reply)))
    assert read.usage == replace(USAGE, **dict.fromkeys(NOT_ITEMISED.get(api, ()), 0))


@pytest.mark.parametrize("api", ["chat", "anthropic", "gemini"])
def test_running_totals_rise_to_the_whole(api):
    sdk = connect(api, Server(replace(REPLY, running_totals=True)))
    if api == "chat":
        asked = {"stream": True, "stream_options": {"include_usage": True}}
        chunks = sdk.client.chat.completions.create(**sdk.options(), **asked)
        totals = [chunk.usage.completion_tokens for chunk in chunks]
    elif api == "anthropic":
        totals = [e.usage.output_tokens for e in sdk.events() if e.type == "message_delta"]
    else:
        totals = [chunk.usage_metadata.total_token_count - 1000 for chunk in sdk.events()]
    assert totals == sorted(totals) and 200 <= totals[0] < totals[-1] == 300


def usage_in(path, document):
    return find_api("POST", path).read_reply(200, {}, json.dumps(document).encode()).usage


def test_reasoning_that_only_the_total_shows():
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}
    found = usage_in("/chat/completions", {"choices": [], "usage": usage})
    assert found == Usage(10, 105, reasoning_tokens=100)


def test_an_advisors_tokens_are_added():
    own, advisor = {"input_tokens": 20, "output_tokens": 2}, {"input_tokens": 9, "output_tokens": 7}
    steps = [{"type": "message", **own}, {"type": "advisor_message", **advisor}]
    document = {"content": [], "usage": {**own, "iterations": steps}}
    assert usage_in("/v1/messages", document) == Usage(29, 9)
