import gzip
import json
import random
import subprocess
import sys
from dataclasses import replace
from urllib.parse import quote, quote_plus

import openai
import pytest
import vcr
from cassette.tapes import record, recording, run_loop, script, served
from wire.sdks import API_NAMES, HOST, MODES, URLS, Server, connect, post

from loopsim.cassette import CassetteWriter, Scrubber, ToolResult, load_cassette
from loopsim.cassette.delta import StoredBody, find_edits
from loopsim.messages import Reply, ToolCall
from loopsim.wire import HttpRequest, Provider

HELLO = post(URLS["chat"], {"messages": [{"role": "user", "content": "Hello."}]})
SECRET = 'pa55/w+rd "é\\ 😀&x'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tape.yaml"


@pytest.mark.parametrize("api", API_NAMES)
@pytest.mark.parametrize("mode", MODES)
def test_requests_come_back_byte_for_byte(path, api, mode):
    server = Server(*script(4))
    with CassetteWriter(path, synthetic=True) as writer:
        run_loop(connect(api, recording(writer, server)), mode, "é\n日本 {}".format)
    cassette = load_cassette(path)
    assert [e.request.body for e in cassette.exchanges] == [c.http.body for c in server.calls]
    assert [(e.started, e.seconds) for e in cassette.exchanges[:2]] == [(0, 0.5), (1, 0.5)]
    assert cassette.synthetic and not cassette.interrupted
    assert [file.name for file in path.parent.iterdir()] == ["tape.yaml"]


def test_a_binary_stream_is_kept_whole_and_scrubbed(path):
    with CassetteWriter(path, scrubber=Scrubber({"MY_TOKEN": "planted0123"})) as writer:
        server = Server(*script(1, query="planted0123"))
        run_loop(connect("converse", recording(writer, server)), "stream")
    first, last = (served(exchange) for exchange in load_cassette(path).exchanges)
    assert "__SCRUBBED__" in connect("converse", lambda _: first).ask("stream").calls[0][2]
    assert connect("converse", lambda _: last).ask("stream").text == "Done: naïve 日本語."


def test_tool_results_are_kept_in_order(path):
    texts = ["", "no", "two\nlines\n\n", "\n#-\n...\n", " x\r\n\0\x85 "]
    results = [ToolResult("search", text, text, bool(text), 1.5, 0.25) for text in texts]
    with CassetteWriter(path) as writer:
        for position, result in enumerate(results):
            writer.add_tool_result(result)
            if position % 2 == 0:
                writer.add_exchange(HELLO, 200, {}, b"data: x\n\n")
            assert load_cassette(path).tool_results == results[: position + 1]
    assert load_cassette(path).tool_results == results


@pytest.mark.parametrize("mode", MODES)
def test_stock_vcrpy_replays_it(path, mode):
    record(path, mode=mode)
    sdk = connect("chat", None)
    with vcr.use_cassette(path, record_mode="none") as tape:
        sdk.client = openai.OpenAI(api_key="k", base_url=f"{HOST}/v1", max_retries=0)
        assert run_loop(sdk, mode) == "Done: naïve 日本語."
        assert tape.all_played


def growing(turn, lane=0):
    return [
        {"role": "user", "content": f"step {i} of {lane} " + "lorem ipsum " * 9}
        for i in range(turn)
    ]


@pytest.mark.parametrize(
    "body",
    [
        lambda turn: {"messages": growing(turn)},
        lambda turn: {"messages": growing(turn // 3, turn % 3), "tools": ["search"] * 500},
        lambda turn: {"system": f"turn {turn}", "messages": growing(turn), "left": 999 - turn},
        lambda turn: {"messages": growing(turn)[-20:]},
        lambda turn: {"prompt": f"{turn}: {growing(turn)} Thought:"},
    ],
    ids=["appended", "interleaved", "changing-ends", "sliding", "one-string"],
)
def test_size_is_linear_in_the_conversation(path, body):
    sizes = []
    with CassetteWriter(path) as writer:
        for turn in range(120):
            writer.add_exchange(post(URLS["chat"], body(turn)), 200, {}, b"{}")
            sizes.append(path.stat().st_size)
    assert sizes[119] - sizes[89] < 1.15 * (sizes[59] - sizes[29])
    for turn, exchange in reversed(list(enumerate(load_cassette(path).exchanges))):
        assert json.loads(exchange.request.body) == body(turn)


def test_edits_rebuild_any_change_and_stay_text():
    chance = random.Random(0)
    for _ in range(300):
        old = new = "".join(chance.choices(["ab", "é", "è", "日", "😀", "x" * 60], k=200))
        for _ in range(chance.randrange(5)):
            at = chance.randrange(len(new) + 1)
            new = new[:at] + "ê旦"[: chance.randrange(3)] * 3 + new[at + chance.randrange(90) :]
        edits = find_edits(old.encode(), new.encode())
        assert StoredBody(base=StoredBody(old.encode()), edits=edits).read().decode() == new
        assert all(edit.insert.decode() in new for edit in edits)


def test_a_killed_recording_keeps_every_finished_exchange(path):
    program = (
        "import os, sys\n"
        "from loopsim.cassette import CassetteWriter\n"
        "from loopsim.wire import HttpRequest\n"
        "writer = CassetteWriter(sys.argv[1])\n"
        "for turn in range(3):\n"
        "    request = HttpRequest('POST', 'https://a.invalid', {}, b'%d' % turn)\n"
        "    writer.add_exchange(request, 200, {}, 'é'.encode() * 9)\n"
        "os._exit(9)\n"
    )
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == 9
    cassette, data = load_cassette(path), path.read_bytes()
    assert (len(cassette.exchanges), cassette.interrupted) == (3, True)
    for lost in range(1, 150):  # killed in the middle of a write
        path.write_bytes(data[:-lost])
        assert [e.request.body for e in load_cassette(path).exchanges] == [b"0", b"1"]


def stored(path):
    cassette = load_cassette(path)
    bodies = [body.decode() for e in cassette.exchanges for body in (e.request.body, e.body)]
    return "".join([path.read_text(), *bodies, repr(cassette)])


def test_planted_secrets_are_nowhere_in_the_file(path):
    planted = [f"planted{place}0123" for place in ("Key", "Jar", "Url", "Env", "Org", "Set", "Db")]
    key, cookie, in_url, in_env, account, set_cookie, password = planted
    environ = {"STRIPE_SECRET": in_env, "DATABASE_URL": f"postgres://me:{password}@db.invalid"}
    prompt = " ".join([*planted, "sk-proj-" + "a1" * 12, '{"password": "plantedField"}'])
    request = HttpRequest(
        "POST",
        f"https://me:planted@a.invalid/v1/chat/completions?key={in_url}&alt=sse&sig=zq",
        {"authorization": f"Bearer {key}", "cookie": f"a=b; id={cookie}", "x-odd": "plantedOdd"},
        json.dumps({"messages": [{"role": "user", "content": prompt}]}).encode(),
    )
    headers = {
        "OpenAI-Organization": account,
        "Set-Cookie": f"a=b; Expires=Sat, 02 Jan 2027, id={set_cookie}; Path=/",
        "Content-Encoding": "gzip",
    }
    with CassetteWriter(path, scrubber=Scrubber(environ)) as writer:
        writer.add_exchange(request, 200, headers, gzip.compress(prompt.encode()))
        writer.add_tool_result(ToolResult("env", prompt, prompt))
        unfinished = stored(path)
    for text in (unfinished, stored(path)):
        assert "planted" not in text and "sk-proj" not in text and "zq" not in text
    assert "alt=sse" in load_cassette(path).exchanges[0].url


def test_a_secret_that_is_recognised_late_is_removed_from_earlier_entries(path):
    with CassetteWriter(path) as writer:
        writer.add_exchange(HELLO, 200, {}, b'{"grant": "planted0123"}')
        writer.add_exchange(replace(HELLO, headers={"x-api-key": "planted0123"}), 200, {}, b"{}")
        assert "planted" not in stored(path)
    assert len(load_cassette(path).exchanges) == 2


@pytest.mark.parametrize(
    "escape",
    [
        str,
        json.dumps,
        lambda text: json.dumps(text, ensure_ascii=False).replace("/", r"\/"),
        lambda text: json.dumps(json.dumps({"q": text})),
        quote,
        quote_plus,
        lambda text: quote(quote(text, safe="")),
    ],
)
def test_escaped_secrets(escape):
    scrubbed = Scrubber({"MY_TOKEN": SECRET}).text(escape(f"a {SECRET} b"))
    assert scrubbed == escape("a __SCRUBBED__ b")


@pytest.mark.parametrize("value", ["1234", 'a"b\\', "two\nlines é"])
def test_secret_fields_at_any_depth_of_quoting(value):
    text, expected = ({"password": given, "next": "kept"} for given in (value, "__SCRUBBED__"))
    for _ in range(3):
        text, expected = json.dumps(text), json.dumps(expected)
        assert Scrubber({}).text(text) == expected


def test_a_private_key():
    key = "-----BEGIN RSA PRIVATE KEY-----\nDEK-Info: a\nMIIE\n-----END RSA PRIVATE KEY-----"
    assert Scrubber({}).text(json.dumps([key, "kept"])) == '["__SCRUBBED__", "kept"]'


def test_a_secret_number_stays_a_number():
    scrubbed = Scrubber({"AWS_ACCOUNT_ID": "123456789012"}).text('[123456789012, "123456789012"]')
    assert json.loads(scrubbed) == [999999999999, "__SCRUBBED__"]


def test_ordinary_text_is_left_alone():
    environ = {
        "MAX_TOKENS": "10000000",
        "TOKEN_LIMIT": "10000000",
        "PWD": "/home/me",
        "LANGSMITH_PROJECT": "default",
        "DB_PASSWORD": "password",
        "OPENAI_API_KEY": "x",
    }
    text = '{"default": 10000000, "password": {}, "a": "x /home/me risk-assessment-of-the-plan"}'
    assert Scrubber(environ).text(text) == text


@pytest.mark.parametrize("api", [*API_NAMES, "gemini-array"])
@pytest.mark.parametrize("size", [1, 5])
def test_a_secret_split_across_stream_events(api, size):
    server = Server(Reply("Hello."))
    connect(api.removesuffix("-array"), server).ask("stream")
    http = server.calls[0].http
    call = Provider().accept(
        replace(http, url=http.url.partition("?")[0]) if "array" in api else http
    )
    text, tool = f"It is {SECRET}, yes.", ToolCall("a", "search", json.dumps({"q": SECRET}))
    reply = Reply(text, (tool,), id="resp_msg")

    def scrubbed(opening, write, whole):
        pieces = [write(whole[at : at + size]) for at in range(0, len(whole), size)]
        body = Scrubber({"MY_TOKEN": SECRET}).reply_body(opening + b"".join(pieces))
        return call.api.read_reply(200, {}, body)

    first, second = (call.api.writer(call, reply, call.api.write_reply(call, reply)) for _ in "ab")
    assert scrubbed(first.start(), first.text, text).text == "It is __SCRUBBED__, yes."
    if second.streams_arguments:
        seen = scrubbed(second.start() + second.open_call(tool), second.arguments, tool.arguments)
        assert json.loads(seen.tool_calls[0].arguments) == {"q": "__SCRUBBED__"}
