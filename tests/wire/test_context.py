"""What a server does about a long conversation, and histories that only look broken."""

import json

import anthropic
import pytest
from wire.sdks import MODES, URLS, Server, connect, post

from loopsim.messages import MEDIA_CHARS, Reply, StopReason, ToolCall, Usage
from loopsim.wire import Provider, find_api

WINDOW = 5_000  # tokens
PAGE = "x" * 4_000  # a thousand tokens
each_mode = pytest.mark.parametrize("mode", MODES)


def working(turns):
    calls = ((ToolCall(f"call_{n}", "search", '{"q":"a"}'),) for n in range(turns))
    server = Server(*(Reply("", call, StopReason.TOOL_CALLS, Usage(1, 1)) for call in calls))
    server.provider = Provider(context_window=WINDOW)
    return server


def sizes(api, mode="whole", **extra):
    """In tokens, of each request of a loop that reads a page on every turn."""
    server = working(12)
    sdk = connect(api, server)
    options = sdk.options
    sdk.options = lambda: {**options(), "extra_body": extra}
    if api == "anthropic":
        sdk.client.messages = sdk.client.beta.messages
    while server.answers:
        seen = sdk.ask(mode)
        sdk.answer(seen, [PAGE])
        if not seen.calls and api == "anthropic":
            sdk.history.pop()
    assert len(server.calls[-1].request.messages) == 23
    return [call.chars // 4 for call in server.calls]


def test_with_no_request_for_it_the_history_outgrows_the_window():
    assert max(sizes("responses")) > 2 * WINDOW


def test_truncation_keeps_a_request_in_the_window():
    assert max(sizes("responses", truncation="auto")) == WINDOW


@each_mode
def test_responses_compacts_at_its_threshold(mode):
    found = sizes(
        "responses", mode, context_management=[{"type": "compaction", "compact_threshold": 3000}]
    )
    assert 3000 < max(found) < 4100 and min(found[4:]) < 2000


@each_mode
@pytest.mark.parametrize("pauses", [False, True])
def test_anthropic_compacts_at_its_trigger(mode, pauses):
    trigger = {"type": "input_tokens", "value": 3000}
    edit = {"type": "compact_20260112", "trigger": trigger, "pause_after_compaction": pauses}
    found = sizes("anthropic", mode, context_management={"edits": [edit]})
    assert max(found) < (3000 if pauses else 4100) and min(found[4:]) < 2000


def test_anthropic_clears_old_results():
    edit = {"type": "clear_tool_uses_20250919", "trigger": {"type": "input_tokens", "value": 3000}}
    assert 3000 < sizes("anthropic", context_management={"edits": [edit]})[-1] < 3200
    spared = {"edits": [edit | {"exclude_tools": ["search"]}]}
    assert sizes("anthropic", context_management=spared)[-1] > 2 * WINDOW


def test_the_compact_endpoint_takes_no_turn_of_the_script():
    server = working(2)
    sdk = connect("responses", server)
    sdk.answer(sdk.ask(), [PAGE * 3])
    compacted = sdk.client.responses.compact(model="m", input=sdk.history)
    assert compacted.usage.input_tokens > 3000
    assert [item.type for item in compacted.output] == ["message", "compaction"]
    sdk.history = [item.model_dump(exclude_none=True, warnings=False) for item in compacted.output]
    sdk.ask()
    assert server.calls[-1].chars < len(PAGE)
    assert server.calls[-1].request.messages[-1].text == PAGE * 3


@each_mode
@pytest.mark.parametrize("behaviour", ["error", "drop_block"])
def test_a_signed_thinking_block_is_bound_to_the_turns_before_it(mode, behaviour):
    sdk = connect("anthropic", working(4))
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": behaviour}}
    options = sdk.options
    sdk.options = lambda: {**options(), "extra_body": {"thinking": thinking}}
    for _ in range(3):
        sdk.answer(sdk.ask(mode), ["found"])
    del sdk.history[1:3]
    if behaviour == "drop_block":
        assert sdk.ask(mode).calls
    else:
        with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
            sdk.ask(mode)


def accept(api, *items):
    key = find_api("POST", URLS[api]).history_key
    user = (
        {"role": "user", "parts": [{"text": "Go."}]}
        if api == "gemini"
        else {"role": "user", "content": "Go."}
    )
    return Provider().accept(post(URLS[api], {key: [user, *items]}))


def test_histories_that_providers_accept():
    call = {"type": "function_call", "call_id": "a", "name": "search", "arguments": "{}"}
    assert accept("responses", call).rejection
    assert not accept("responses", call | {"async": True}).rejection
    output = {"type": "function_call_output", "call_id": "a", "output": "found"}
    assert not accept("responses", {"type": "tool_search_call", "call_id": "a"}, output).rejection

    def results(first):
        use = {"type": "tool_use", "id": "a", "name": "search", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "a", "content": "found"}
        turns = [use], [result | first], "Waiting.", [result]
        return ({"role": ("assistant", "user")[n % 2], "content": c} for n, c in enumerate(turns))

    assert accept("anthropic", *results({})).rejection
    assert not accept("anthropic", *results({"status": "running"})).rejection


def test_shell_and_computer_calls_are_calls():
    shell = {"type": "shell_call", "call_id": "a", "action": {"commands": ["ls"]}}
    ran = {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": "a.txt"}]}
    clicks = {"type": "computer_call", "call_id": "b", "actions": [{"type": "click", "x": 7}]}
    _, turn, result = accept("responses", shell, clicks, ran).request.messages
    assert [c.arguments for c in turn.tool_calls] == [
        '{"commands":["ls"]}',
        '[{"type":"click","x":7}]',
    ]
    assert "a.txt" in result.text
    api = find_api("POST", URLS["responses"])
    for output, calls in (([shell], 1), ([shell, ran], 0)):  # the server ran the second
        assert (
            len(api.read_reply(200, {}, json.dumps({"output": output}).encode()).tool_calls)
            == calls
        )


def test_an_image_has_a_digest_and_a_fixed_size():
    def shown(data):
        click = {"type": "computer_call", "call_id": "a", "action": {}}
        screenshot = {"type": "computer_screenshot", "image_url": data}
        for api, *items in (
            (
                "responses",
                click,
                {"type": "computer_call_output", "call_id": "a", "output": screenshot},
            ),
            (
                "chat",
                {"role": "user", "content": [{"type": "image_url", "image_url": {"url": data}}]},
            ),
            (
                "anthropic",
                {"role": "user", "content": [{"type": "image", "source": {"data": data}}]},
            ),
            ("gemini", {"role": "user", "parts": [{"inline_data": {"data": data}}]}),
        ):
            yield accept(api, *items).request.messages[-1]

    for small, large in zip(shown("AA"), shown("B" * 100_000), strict=True):
        assert small.chars == large.chars == MEDIA_CHARS and small.media != large.media


def chat_reply(*deltas, label="tool_calls"):
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": label}]
    body = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    return find_api("POST", URLS["chat"]).read_reply(200, {}, body.encode())


def test_what_compatible_hosts_send():
    call = {"id": "", "function": {"name": "search", "arguments": "{}"}}
    assert len(chat_reply({"tool_calls": [call]}, {"tool_calls": [call]}).tool_calls) == 2
    results = ({"role": "tool", "tool_call_id": "", "content": text} for text in "ab")
    history = accept("chat", {"role": "assistant", "tool_calls": [call, call]}, *results)
    assert not history.rejection and len({m.call_id for m in history.request.messages[2:]}) == 2
    assert chat_reply(label="model_length").stop is StopReason.CUT_OFF
    thoughts = ({"reasoning_details": [{"type": "reasoning.text", "text": t}]} for t in "ab")
    assert chat_reply(*thoughts).native["reasoning_details"] == [
        {"type": "reasoning.text", "text": "ab"}
    ]


def test_failures_that_are_not_worth_retrying():
    api = find_api("POST", URLS["responses"])
    assert api.read_reply(500, {}, b"{}").retryable
    assert not api.read_reply(500, {"x-should-retry": "false"}, b"{}").retryable
    for code, retryable in (("server_error", True), ("bio_policy", False)):
        failed = {"status": "failed", "output": [], "error": {"code": code, "message": "No."}}
        assert api.read_reply(200, {}, json.dumps(failed).encode()).retryable is retryable
    assert (
        api.read_reply(429, {"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}, b"").retry_after > 1e6
    )
