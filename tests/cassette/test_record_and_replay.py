import asyncio
import datetime
import itertools
import json
import os
import secrets
import signal
import subprocess
import sys
import time
import urllib.request
import uuid
from dataclasses import dataclass
from functools import partial

import openai
import pytest
import vcr
from cassette import loops
from cassette.loopback import COOKIE, DROP, HANG, KEY, calling, searching
from cassette.loops import ask, plain
from harness import EXAMPLES, cli, write_agent

from loopsim.cassette import inspect, load_cassette, record, replay
from loopsim.errors import UsageError
from loopsim.messages import ErrorKind, Failure
from loopsim.suite.options import Options

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="live objects need fork")


def round_trip(provider, tape, target, **options):
    recorded = record(tape, target, Options(**options))
    sent = len(provider.requests)
    replayed = replay(tape, target)
    assert replayed.divergence is None
    assert len(provider.requests) == sent
    assert replayed.trace.ending.exception == recorded.trace.ending.exception
    return recorded.trace.ending.value, replayed.trace.ending.value, replayed.trace


def test_each_api_replays_as_it_was_recorded(provider, tape):
    apis, both = (loops.chat, loops.responses, loops.claude, loops.gemini), (False, True)
    ways = list(itertools.product(apis, both, both))

    async def agent(task):
        return [await loop(task, stream, is_async) for loop, stream, is_async in ways]

    recorded, replayed, trace = round_trip(provider, tape, agent, task="Find it.")
    assert recorded == replayed
    assert [answer for answer, _ in recorded] == ["Done: naïve 日本語."] * 16
    assert "real page" not in str(recorded)
    assert len({(call.api, call.streamed) for call in trace.model_calls}) == 8
    assert all(KEY in str(request.headers) for request in provider.requests)
    assert KEY not in tape.read_text() and COOKIE not in tape.read_text()


@dataclass
class Page:
    title: str


class Missing(LookupError):
    def __init__(self, what, where):
        super().__init__(f"no {what} in {where}")


def test_a_real_tool_runs_when_recorded_and_not_when_replayed(provider, tape, tmp_path):
    log = tmp_path / "log"
    calls = [("search", q) for q in ("tuple", "object", "key", "error")]
    calls += [("later", q) for q in ("quick", "slow")]
    answers = [*(calling(name, json.dumps({"q": q})) for name, q in calls), "Done."]
    provider.answer = lambda request: answers.pop(0)

    def search(q):
        log.touch()
        if q == "error":
            raise Missing(q, "the index")
        return {"tuple": {"hit": (q, 2)}, "object": [Page(q)]}[q]

    async def later(q):
        log.touch()
        await asyncio.sleep(60 if q == "slow" else 0)
        return {"late": q}

    def agent(task):
        return plain(task, {"search": search, "later": later})

    options = Options(real_tool=["search", "later"], allow_write=[log])
    record(tape, agent, options)
    log.unlink()
    assert replay(tape, agent, options).divergence is None and not log.exists()
    told = [m["content"] for m in json.loads(provider.requests[-1].body)["messages"][2::2]]
    assert told == [
        *("{'hit': ('tuple', 2)}", "[Page(title='object')]", "KeyError('key')"),
        *("Missing('no error in the index')", "{'late': 'quick'}", "TimeoutError()"),
    ]


def test_a_cassette_that_vcrpy_recorded_replays(provider, tape):
    with vcr.use_cassette(str(tape)):
        answer = asyncio.run(loops.chat("Find it."))
    replayed = replay(tape, loops.chat)
    assert replayed.divergence is None
    assert replayed.trace.ending.value == answer and len(replayed.trace.tool_runs) == 2


def test_the_calls_of_an_agent_inside_a_real_tool_are_not_expected_again(provider, tape):
    outer = searching(1)
    provider.answer = lambda request: outer(request) if request.tools else "Inner answer."

    def search(q):
        return ask([{"role": "user", "content": q}])["content"]

    def agent(task):
        return plain(task, {"search": search})

    _, replayed, trace = round_trip(provider, tape, agent, real_tool=["search"])
    assert "Inner answer." in replayed[1]
    assert (len(provider.requests), len(trace.model_calls)) == (3, 2)


def test_a_tool_that_cannot_be_faked_does_not_run(provider, tape, tmp_path):
    provider.answer = lambda request: calling("notify")

    def agent(task):
        ask([{"role": "user", "content": task}], ["notify"])
        (tmp_path / "sent").touch()

    with pytest.raises(UsageError, match=r"notify, which cannot be faked.*--real-tool notify"):
        record(tape, agent, Options(allow_write=[tmp_path]))
    assert not (tmp_path / "sent").exists()
    assert len(load_cassette(tape).exchanges) == 1


def test_secrets_dates_and_random_ids_neither_leak_nor_diverge(provider, tape, monkeypatch):
    monkeypatch.chdir(tape.parent)
    monkeypatch.setenv("CRM_TOKEN", "planted crm 81aa")
    (tape.parent / ".env").write_text('DB_PASSWORD="planted-db-93c1"\r\n')

    def agent(task):
        os.environ["LATE_SECRET"] = "planted-late-4b2e"
        from_file = (tape.parent / ".env").read_text().split('"')[1]
        return plain(
            f"{task} Use {os.environ['CRM_TOKEN']}, {from_file} and {os.environ['LATE_SECRET']}. "
            f"It is {datetime.date.today():%A the %d of %B}, {time.time()}. "
            f"Run {uuid.uuid4()}, job-{uuid.uuid4().hex[:8]}, {secrets.token_urlsafe(9)}",
            query="?key=planted-url-6d0f",
        )

    round_trip(provider, tape, agent, task=f"My key is {KEY}.")
    assert b"planted-db" in provider.requests[0].body
    assert "planted" not in tape.read_text()


def test_replay_is_strict(provider, tape):
    async def then(task, more):
        await plain(task)
        more()

    record(tape, plain)
    for target, kind, words in [
        (partial(plain, turns=2), "shorter", "made 2 of the 3"),
        (partial(then, more=lambda: ask([{"role": "user", "content": "Hi"}])), "longer", "Hi"),
        (partial(then, more=lambda: 1 / 0), "changed", "raised ZeroDivisionError"),
        (partial(then, more=lambda: time.sleep(1e6)), "longer", "did not return"),
    ]:
        divergence = replay(tape, target).divergence
        assert divergence.kind == kind and words in divergence.message


def test_parallel_requests_may_come_in_any_order(provider, tape):
    provider.answer = lambda request: time.sleep(0.3) or f"About {request.messages[0].text}"

    async def agent(task, topics):
        api = openai.AsyncOpenAI().responses
        replies = await asyncio.gather(*(api.create(model="gpt-4o", input=t) for t in topics))
        return [reply.output_text for reply in replies]

    record(tape, agent, Options(arg={"topics": ["a", "b", "c"]}))
    replayed = replay(tape, agent, Options(arg={"topics": ["c", "a", "b"]}))
    assert replayed.divergence is None
    assert replayed.trace.ending.value == ["About c", "About a", "About b"]


def test_errors_timeouts_and_dropped_connections_replay(provider, tape):
    answers = [DROP, Failure(ErrorKind.SERVER), HANG, "At last."] * 2
    provider.answer = lambda request: answers.pop(0)

    def agent(task):
        return [persist(task, api) for api in (openai.OpenAI(max_retries=0).responses, None)]

    def persist(task, api):
        seen = []
        while True:
            timeout = 1 if len(seen) == 2 else 30
            try:
                if api:
                    return api.create(model="gpt-4o", input=task, timeout=timeout).output_text, seen
                return ask([{"role": "user", "content": task}], timeout=timeout)["content"], seen
            except (openai.APIError, OSError) as error:
                seen.append(type(error).__name__)

    recorded, replayed, _ = round_trip(provider, tape, agent)
    assert recorded == replayed and [len(set(seen)) for _, seen in recorded] == [3, 3]
    stops = [call.stop for call in inspect(load_cassette(tape)).calls]
    assert stops == ["error:dropped", "error:server", "error:timeout", "complete"] * 2


def test_only_model_calls_and_allowed_hosts_are_reached(provider, tape):
    def agent(task):
        client = openai.OpenAI(max_retries=0)
        client.responses.create(model="gpt-4o", input=task)
        try:  # over the connection that the model call left open
            return client.get("/files/notes", cast_to=str)
        except openai.APIConnectionError:
            return "refused"

    assert record(tape, agent).trace.ending.value == "refused"
    assert len(provider.requests) == 1
    tape.unlink()

    def reader(task):
        return plain(urllib.request.urlopen(f"{provider.url}/notes").read().decode())

    round_trip(provider, tape, reader, allow_host=[provider.url])
    assert sum(inspect(load_cassette(tape)).unknown_requests.values()) == 1


@pytest.mark.parametrize(
    ("tokens", "options", "calls", "flag"),
    [(110_000, {}, 4, "--max-dollars"), (10, {"max_calls": 5}, 5, "--max-calls")],
)
def test_a_cap_ends_a_runaway_and_keeps_the_cassette(provider, tape, tokens, options, calls, flag):
    provider.answer = lambda request: calling("search", tokens=tokens)
    assert flag in record(tape, plain, Options(**options)).cut_short
    cassette = load_cassette(tape)
    assert len(provider.requests) == len(cassette.exchanges) == calls and cassette.interrupted
    assert inspect(cassette).stall
    if options:
        assert "recording was cut short" in replay(tape, plain).divergence.message


def test_the_time_cap_ends_a_hang(provider, tape):
    answers = [calling("search"), HANG]
    provider.answer = lambda request: answers.pop(0)
    assert "--timeout" in record(tape, plain, Options(timeout=3)).cut_short
    assert len(load_cassette(tape).exchanges) == 1


def test_a_cassette_is_not_lost_to_a_mistake(provider, tape):
    tape.write_text("precious")
    with pytest.raises(UsageError, match="--overwrite"):
        record(tape, plain)
    assert not provider.requests
    provider.answer = lambda request: DROP
    with pytest.raises(UsageError, match=r"no reply came from 127\.0\.0\.1"):
        record(tape, plain, overwrite=True)
    assert tape.read_text() == "precious"


def test_an_adapter_has_no_http_to_record(tape):
    with pytest.raises(UsageError, match="no HTTP to record"):
        record(tape, f"{EXAMPLES}/patterns/tool_loop.py:Unguarded")
    assert not tape.exists()


SCRIPT = """
    import json, os, urllib.request
    history = [{"role": "user", "content": "Count the lighthouses."}]
    while "Done" not in history[-1]["content"]:
        body = json.dumps({"model": "gpt-4o", "messages": history}).encode()
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        history.append(json.load(urllib.request.urlopen(url, body))["choices"][0]["message"])
    print(history[-1]["content"])
"""


def test_the_commands(provider, tape, tmp_path):
    provider.answer = lambda request: "Done \x1b[2J" if len(request.messages) > 2 else "Counting."
    script = write_agent(tmp_path, SCRIPT)
    recorded = cli("record", script, "-o", tape, "--synthetic")
    assert recorded.returncode == 0 and "real run" in recorded.stderr, recorded.stderr
    replayed = cli("replay", tape, script)
    assert replayed.returncode == 0 and "Done \\x1b[2J" in replayed.stdout
    write_agent(tmp_path, SCRIPT.replace("lighthouses", "ships"))
    changed = cli("replay", tape, script)
    assert changed.returncode == 1 and "+Count the ships." in changed.stdout
    inspected = cli("inspect", tape, "--json", tmp_path / "facts.json")
    assert "synthetic" in inspected.stdout
    assert json.loads((tmp_path / "facts.json").read_text())["model_calls"] == 3
    tape.write_text(tape.read_text()[:900])
    truncated = cli("replay", tape, script)
    assert truncated.returncode == 2 and "truncated" in truncated.stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_recording_that_is_killed_loses_no_finished_exchange(provider, tape, tmp_path, how):
    provider.answer = lambda request: "Counting." if len(request.messages) < 4 else HANG
    command = [sys.executable, "-m", "loopsim", "record", write_agent(tmp_path, SCRIPT), "-o", tape]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while len(provider.requests) < 4 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(how)
        said = process.communicate()[1]
    cassette = load_cassette(tape)
    assert len(cassette.exchanges) == 3 and cassette.interrupted
    assert how == signal.SIGKILL or (process.returncode == 130 and b"so far are in" in said)
