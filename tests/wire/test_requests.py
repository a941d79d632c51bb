import json
import random
import struct

import anthropic
import openai
import pytest
from wire.sdks import (
    API_NAMES,
    HOST,
    MODES,
    MORE_SDKS,
    SCHEMA,
    STATUS_ERRORS,
    URLS,
    Server,
    body_of,
    connect,
    post,
)

from loopsim.messages import Failure, Message, Reply, StopReason, TaskBudget, ToolCall, ToolSpec
from loopsim.wire import Provider, WireError, find_api

each_api = pytest.mark.parametrize("api", API_NAMES)
DONE = Reply("Done.")


def calling(*ids, name="search"):
    return Reply("", tuple(ToolCall(i, name, '{"q":"a"}') for i in ids), StopReason.TOOL_CALLS)


def run_turns(api, server, turns, mode="whole"):
    sdk = connect(api, server)
    for turn in range(turns):
        sdk.answer(sdk.ask(mode), [f"found {turn}", "nothing"])
    sdk.ask(mode)
    return sdk


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/openai/deployments/d/chat/completions?api-version=1", "chat"),
        ("/v1beta/openai/chat/completions", "chat"),
        ("/responses", "responses"),
        ("/v1/messages?beta=true", "anthropic"),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/c:streamRawPredict", "anthropic"),
        ("/v1/projects/p/locations/l/publishers/google/models/g:generateContent", "gemini"),
        ("/v1beta/models/g%3AstreamGenerateContent?alt=sse", "gemini"),
        ("/v1/messages/count_tokens", None),
        ("/v1/threads/t/messages", None),
        ("/search?next=/chat/completions", None),
    ],
)
def test_routing(path, name):
    assert getattr(find_api("POST", HOST + path), "name", None) == name
    assert find_api("GET", HOST + path) is None


@pytest.mark.parametrize("path", ["/models", "/api/embeddings", "/v1/responses/17", "/v2/models"])
def test_other_services_are_left_alone(path):
    assert not Provider.handles("GET", HOST + path) and not Provider.handles("POST", HOST + path)


@each_api
@pytest.mark.parametrize("mode", MODES)
def test_a_tool_loop_reads_the_same_on_every_api(api, mode):
    server = Server(calling("a", "b"), calling("c"), DONE)
    run_turns(api, server, 2, mode)
    first, _, last = server.calls
    assert list(last.request.messages) == [
        Message("user", "Find it."),
        calling("a", "b").as_message(),
        Message("tool", "found 0", call_id="a"),
        Message("tool", "nothing", call_id="b"),
        calling("c").as_message(),
        Message("tool", "found 1", call_id="c"),
    ]
    assert len(first.request.messages) == 1
    assert (last.request.system, last.request.stream) == ("Be brief.", mode == "stream")
    assert last.request.tools == (ToolSpec("search", "", SCHEMA),)
    assert last.request.tools is first.request.tools
    assert last.request.messages[0] is first.request.messages[0]
    assert last.chars - first.chars == sum(m.chars for m in last.request.messages[1:])
    assert last.api.read_request(last.http.url, last.http.body) == last.request


@each_api
def test_a_missing_result_is_rejected_in_the_providers_words(api):
    sdk = connect(api, Server(calling("a", "b")))
    sdk.answer(sdk.ask(), ["only one"])
    wording = {
        "chat": "did not have response messages: b",
        "responses": "No tool output found for function call b",
        "anthropic": "messages.1: `tool_use` ids were found without .* after: b",
        "gemini": "number of function response parts is equal",
    }
    with pytest.raises(STATUS_ERRORS, match=wording[api]):
        sdk.ask()


@each_api
def test_trimming_a_call_from_the_history_is_rejected(api):
    sdk = run_turns(api, Server(calling("a"), DONE), 1)
    del sdk.history[1]
    wording = {
        "chat": "must be a response to a preceeding message",
        "responses": "No tool call found for function call output with call_id a",
        "anthropic": "messages.1.content.0: unexpected `tool_use_id`",
        "gemini": "comes immediately after a function call turn",
    }
    with pytest.raises(STATUS_ERRORS, match=wording[api]):
        sdk.ask()


def test_anthropic_joins_neighbouring_user_messages():
    server = Server(calling("a", "b"), DONE)
    sdk = connect("anthropic", server)
    sdk.answer(sdk.ask(), ["one", "two"])
    sdk.history[-1:] = [{"role": "user", "content": [b]} for b in sdk.history[-1]["content"]]
    assert sdk.ask().text == "Done."


def test_anthropic_wants_results_before_any_text():
    sdk = connect("anthropic", Server(calling("a"), DONE))
    sdk.answer(sdk.ask(), ["one"])
    sdk.history[-1]["content"].append({"type": "text", "text": "Wrap up."})
    assert sdk.ask().text == "Done."
    sdk.history[-1]["content"].reverse()
    with pytest.raises(anthropic.BadRequestError, match="without `tool_result` blocks"):
        sdk.ask()


def test_gemini_joins_neighbouring_results_but_counts_them():
    sdk = connect("gemini", Server(calling("a", "b"), DONE))
    sdk.answer(sdk.ask(), ["one", "two"])
    sdk.history[-1:] = [{"role": "user", "parts": [part]} for part in sdk.history[-1]["parts"]]
    assert sdk.ask().text == "Done."
    sdk.history.append(sdk.history[-1])
    with pytest.raises(STATUS_ERRORS, match="number of function response parts"):
        sdk.ask()


def test_gemini_history_without_ids_gets_the_issued_ones():
    server = Server(calling("a", "b"), DONE)
    sdk = connect("gemini", server)
    seen = sdk.ask()
    for part in seen.raw.parts:
        part.function_call.id = None
    sdk.answer(seen, ["one", "two"])
    sdk.ask()
    assert [m.call_id for m in server.calls[1].request.messages[2:]] == ["a", "b"]


@pytest.mark.parametrize("mode", MODES)
def test_gemini_runs_functions_and_continues_by_itself(mode):
    def search(q: str, limit: int | None = None) -> str:
        return f"found {q}"

    server = Server(calling("a", "b"), Reply("Half ", stop=StopReason.PAUSE), DONE)
    chat = connect("gemini", server).client.chats.create(model="g", config={"tools": [search]})
    chunks = [chat.send_message("Go.")] if mode == "whole" else chat.send_message_stream("Go.")
    assert "".join(part.text or "" for chunk in chunks for part in chunk.parts) == "Half Done."
    request = server.calls[-1].request
    assert request.messages[-1] == Message("tool", "found a", call_id="b")
    assert request.tools[0].parameters["properties"]["q"]["type"] == "string"


def test_gemini_schemas_become_json_schema():
    tags = {"type": "ARRAY", "items": {"type": "STRING", "nullable": True}, "min_items": "1"}
    schema = {"type": "OBJECT", "properties": {"max_size": tags, "type": {"type": "INTEGER"}}}
    body = {
        "contents": {"parts": {"text": "Go."}},
        "generation_config": {"response_schema": schema},
        "tool_config": {
            "function_calling_config": {"mode": "any", "allowed_function_names": ["f"]}
        },
    }
    request = Provider().accept(post(URLS["gemini"], body)).request
    assert (request.tool_choice, request.forced_tool, request.model) == ("required", "f", "m")
    assert request.output_schema["properties"] == {
        "max_size": {"type": "array", "items": {"type": ["string", "null"]}, "minItems": 1},
        "type": {"type": "integer"},
    }


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("chat", {"tool_choice": {"type": "function", "function": {"name": "f"}}}),
        ("chat", {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}),
        ("responses", {"tool_choice": {"type": "function", "name": "f"}}),
        ("responses", {"text": {"format": {"type": "json_schema", "schema": SCHEMA}}}),
        ("anthropic", {"tool_choice": {"type": "tool", "name": "f"}}),
        ("anthropic", {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}),
    ],
)
def test_forced_tools_and_output_schemas(api, fields):
    body = {"messages": [{"role": "user", "content": "Go."}], "input": "Go.", **fields}
    request = Provider().accept(post(URLS[api], body)).request
    expected = ("required", "f", None) if "tool_choice" in fields else ("auto", None, SCHEMA)
    assert (request.tool_choice, request.forced_tool, request.output_schema) == expected


def test_deprecated_chat_functions():
    server = Server(calling("a"), DONE)
    create = connect("chat", server).client.chat.completions.create
    options = {"model": "m", "functions": [{"name": "search"}]}
    messages = [{"role": "user", "content": "Go."}]
    choice = create(messages=messages, **options).choices[0]
    assert (choice.finish_reason, choice.message.function_call.name) == ("function_call", "search")
    result = {"role": "function", "name": "search", "content": "found"}
    create(messages=[*messages, choice.message, result], **options)
    assert server.calls[1].request.messages[-1] == Message("tool", "found", call_id="a")


@pytest.mark.parametrize("state", ["previous_response_id", "conversation"])
def test_responses_keeps_the_history(state):
    server = Server(calling("a"), DONE)
    client = connect("responses", server).client
    link = {"conversation": client.conversations.create().id} if state == "conversation" else {}
    first = client.responses.create(model="m", input="Go.", instructions="Be brief.", **link)
    link = link or {state: first.id}
    with pytest.raises(openai.BadRequestError, match="No tool output found"):
        client.responses.create(model="m", input="Well?", **link)
    result = {"type": "function_call_output", "call_id": "a", "output": "found"}
    client.responses.create(model="m", input=[result], **link)
    request = server.calls[-1].request
    assert [m.text for m in request.messages] == ["Go.", "", "found"]
    assert request.system == ""


def test_stored_responses_can_be_fetched_referred_to_and_deleted():
    server = Server(Reply("First."), Reply("Unstored."))
    responses = connect("responses", server).client.responses
    first = responses.create(model="m", input="Go.")
    assert responses.retrieve(first.id).output_text == "First."
    reference = {"type": "item_reference", "id": first.output[0].id}
    unstored = responses.create(model="m", input=[reference], store=False)
    assert server.calls[-1].request.messages[0].text == "First."
    responses.delete(first.id)
    for gone in (first, unstored):
        with pytest.raises(openai.BadRequestError) as caught:
            responses.create(model="m", input="More.", previous_response_id=gone.id)
        assert caught.value.code == "previous_response_not_found"


@pytest.mark.parametrize("stream", [False, True])
def test_anthropics_tool_runner_keeps_its_tools_through_a_pause(stream):
    @anthropic.beta_tool
    def search(q: str) -> str:
        """Search."""
        return f"found {q}"

    server = Server(calling("a"), Reply("Wait.", stop=StopReason.PAUSE), calling("b"), DONE)
    sdk = connect("anthropic", server)
    options = {**sdk.options(), "tools": [search], "stream": stream}
    assert sdk.client.beta.messages.tool_runner(**options).until_done().content[0].text == "Done."
    assert [call.rejection for call in server.calls] == [None] * 4
    request = server.calls[-1].request
    assert (request.system, request.tools[0].name) == ("Be brief.", "search")
    assert [m.text for m in request.messages] == ["Find it.", "", "found a", "Wait.", "found a"]


def test_a_thread_continues_once_unless_the_reply_was_lost():
    provider = Provider()

    def send(thread, **options):
        body = {"messages": [{"role": "user", "content": "Go."}], "thread": thread}
        call = provider.accept(post(URLS["anthropic"], body))
        return json.loads(body_of(provider.respond(call, call.rejection or DONE, **options)))

    onward = {"type": "continue", "previous_message_id": send({"type": "create"})["id"]}
    send(onward, delay=float("inf"))
    assert send(onward)["type"] == "message"
    assert send(onward)["error"]["details"] == {"error_code": "thread_already_continued"}
    assert send({**onward, "previous_message_id": "msg_x"})["error"]["type"] == "not_found_error"


def test_task_budgets():
    server = Server(DONE)
    sdk = connect("anthropic", server)

    def send(budget):
        sdk.client.beta.messages.create(**sdk.options(), output_config={"task_budget": budget})

    send({"type": "tokens", "total": 20_000, "remaining": 500})
    assert server.calls[0].request.task_budget == TaskBudget(20_000, 500)
    for budget in (50_000, {"total": 50_000}, {"type": "tokens", "total": 19_999}):
        with pytest.raises(anthropic.BadRequestError, match="task_budget"):
            send(budget)


def test_side_endpoints():
    gpt, claude, gemini = (connect(a, Server()).client for a in ("chat", "anthropic", "gemini"))
    text = "x" * 400
    messages = [{"role": "user", "content": text}]
    assert claude.messages.count_tokens(model="m", messages=messages).input_tokens == 100
    assert gpt.responses.input_tokens.count(model="m", input=text).input_tokens == 100
    assert gemini.models.count_tokens(model="m", contents=text).total_tokens == 100

    one, other, again = (d.embedding for d in gpt.embeddings.create(model="m", input=[*"aba"]).data)
    plain = gpt.embeddings.create(model="m", input="a", encoding_format="float").data[0].embedding
    assert one == again != other
    assert struct.pack("1536f", *plain) == struct.pack("1536f", *one)
    assert len(gemini.models.embed_content(model="m", contents="a").embeddings[0].values) == 3072

    assert not gpt.moderations.create(input="a").results[0].flagged
    assert [len(list(client.models.list())) for client in (gpt, claude, gemini)] == [1, 1, 1]
    assert gpt.models.retrieve("m").id == claude.models.retrieve("m").id == "m"

    conversation = gpt.conversations.create(items=messages)
    assert gpt.conversations.items.list(conversation.id).data[0].content == text


@each_api
def test_reuse_never_changes_what_is_read(api):
    server = Server(*(calling(f"a{turn}", f"b{turn}") for turn in range(4)), DONE)
    run_turns(api, server, 4)
    bodies = [call.http.body for call in server.calls]
    edits = [
        (b"found 1", b"found X"),
        (b"brief", b"terse"),
        (b'"a2"', b'"zz"'),
        (b"search", b"lookup"),
    ]
    bodies += [body.replace(*edit, 1) for body in bodies for edit in edits]
    shared, chance = Provider(), random.Random(0)
    for body in chance.choices(bodies, k=300):
        reused, fresh = (p.accept(post(URLS[api], body)) for p in (shared, Provider()))
        assert (reused.request, reused.rejection) == (fresh.request, fresh.rejection)
        assert reused.chars == fresh.chars


def mutated(value, chance):
    if isinstance(value, dict | list) and value and chance.random() < 0.85:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[key] = mutated(value[key], chance)
        return value
    return chance.choice([None, True, -1, 1e300, "", "x", [], {}, [None], [[]], {"type": []}])


@pytest.mark.parametrize("api", [*API_NAMES, *MORE_SDKS])
def test_malformed_requests_are_answered_and_never_raise(api):
    server = Server(calling("a", "b"), DONE)
    run_turns(api, server, 1, "stream")
    http, provider, chance = server.calls[-1].http, Provider(), random.Random(1)
    extras = ["thread", "conversation", "tool_choice", "text", "output_config", "toolConfig"]
    extras += ["context_management", "thinking", "format", "response_format", "generation_config"]
    original = {**dict.fromkeys(extras), **json.loads(http.body)}
    bodies = [json.dumps(mutated(original, chance)).encode() for _ in range(800)]
    bodies += [b"", b"\xff", b"[" * 100_000, http.body[:-9]]
    statuses = set()
    for body in bodies:
        call = provider.accept(post(http.url, body))
        response = provider.respond(call, call.rejection or calling("c"))
        statuses.add(response.status)
        assert body_of(response)
        assert isinstance(call.request.output_schema, dict | None)
        assert all(isinstance(c.id, str) for m in call.request.messages for c in m.tool_calls)
        try:
            call.api.read_request(http.url, body)
        except WireError:
            assert call.rejection
    assert {200, 400} <= statuses <= {200, 400, 404}


@pytest.mark.parametrize("api", [*API_NAMES, "ollama", "cohere", "interactions"])
@pytest.mark.parametrize("mode", MODES)
def test_malformed_replies_never_raise(api, mode):
    server = Server(DONE)
    connect(api, server).ask(mode)
    call, chance = server.calls[0], random.Random(2)
    lines = body_of(Provider().respond(call, Reply("Hi.", calling("a").tool_calls))).split(b"\n")
    for _ in range(250):
        broken = lines.copy()
        position = chance.choice([i for i, line in enumerate(lines) if b"{" in line])
        head, brace, rest = lines[position].partition(b"{")
        broken[position] = head + json.dumps(mutated(json.loads(brace + rest), chance)).encode()
        answer = call.api.read_reply(chance.choice([200, 200, 400]), {}, b"\n".join(broken))
        assert isinstance(answer.message if isinstance(answer, Failure) else answer.text, str)
