"""Closures and objects as targets, in the conditions of a real test run."""

import asyncio
import http.client
import importlib.util
import json
import logging
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from freezegun import freeze_time
from harness import write_agent
from openai import AsyncOpenAI, OpenAI

from loopsim import Outcome, render, run
from loopsim.messages import Message, Request
from loopsim.runners.python.runner import can_fork

pytestmark = pytest.mark.skipif(not can_fork(), reason="a live target needs fork")

URL = "http://model.invalid/v1"
ENDLESS = "endless-tools/fresh-arguments"
ANSWER = "healthy/direct-answer"
PARAMETERS = {"type": "object", "properties": {"query": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "look_up", "parameters": PARAMETERS}}]


def ask(model, task="go"):
    return model.complete(Request((Message("user", task),))).text


def sdk_agent(client):
    def look_up(query):
        raise AssertionError("the real tool ran")

    def agent(task):
        started, messages = time.time(), [{"role": "user", "content": task}]
        while time.time() - started < 600:
            reply = client.chat.completions.create(model="m", messages=messages, tools=TOOLS)
            message = reply.choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                result = look_up(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        raise TimeoutError(messages)

    return agent


@pytest.mark.vcr(record_mode="all")
@pytest.mark.block_network
@pytest.mark.filterwarnings("error")
def test_frozen_time_and_recorded_http_stay_outside(loopsim, vcr, capfd):
    with freeze_time("2001-02-03"), freeze_time("2002-02-03"):
        played = loopsim.play(sdk_agent(OpenAI(api_key="k", base_url=URL)), "time/slow-tools")
        assert time.gmtime().tm_year == 2002
    assert played.result.verdict == "pass"
    assert played.outcome.reason.startswith("TimeoutError")
    assert 600 <= played.trace.seconds < 1200
    assert [request.uri for request in vcr.requests] == []
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def vcr_cassette_dir(tmp_path):
    return str(tmp_path)


@pytest.mark.asyncio
async def test_inside_a_running_event_loop(loopsim):
    client = AsyncOpenAI(api_key="k", base_url=URL)
    ticking = asyncio.create_task(asyncio.sleep(0.01, "still alive"))

    async def agent(task):
        async with asyncio.timeout(90):
            messages = [{"role": "user", "content": task}]
            return await client.chat.completions.create(model="m", messages=messages)

    played = loopsim.play(agent, "time/hung-model")
    assert (played.trace.seconds, played.trace.ending.exception) == (90, "TimeoutError")
    assert await ticking == "still alive"
    assert await asyncio.to_thread(int, "1") == 1


def test_clocks_that_were_stored_earlier_are_virtual(loopsim):
    class Deadline:
        nap = staticmethod(time.sleep)
        read = time.monotonic

        def __init__(self, clock=time.monotonic):
            self.clock = clock

    built, pause = Deadline(), partial(time.sleep, 0.25)

    def agent(task, model, tools, *, clock=time.perf_counter):
        clocks = [built.clock, Deadline().clock, Deadline.read, clock]
        before = [each() for each in clocks]
        pause()
        Deadline.nap(0.75)
        ask(model)
        return Outcome(
            True, partial=[round(c() - b, 3) for c, b in zip(clocks, before, strict=True)]
        )

    assert loopsim.play(agent, ANSWER).outcome.partial == [2] * 4


def test_pools_locks_and_loops_that_were_made_earlier_work(loopsim):
    pool, lock, loop = ThreadPoolExecutor(2), threading.Lock(), asyncio.new_event_loop()
    pool.submit(int).result()

    def agent(task, model, tools):
        def step():
            with lock:
                return ask(model)

        async def both():
            return await asyncio.gather(*(loop.run_in_executor(pool, step) for _ in range(2)))

        return Outcome(True, partial=loop.run_until_complete(asyncio.wait_for(both(), 5)))

    played = loopsim.play(agent, ANSWER)
    pool.shutdown()
    loop.close()
    assert played.outcome.done
    assert [call.at for call in played.trace.model_calls] == [0, 1]


def test_a_client_that_holds_a_real_key_loses_it(monkeypatch):
    key = "4f1c9e7a2b8d46e0a5c3b7d9"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    client, headers = OpenAI(base_url=URL), {"Authorization": f"Bearer {key}"}

    def agent(task, model, tools):
        ask(model)
        return Outcome(True, partial=["held", client.api_key[::-1], client.api_key, headers])

    report = run(agent, k=ANSWER)
    seen = repr(report.traces[ANSWER].ending) + render(report, "html")
    assert "held" in seen
    assert key not in seen
    assert key[::-1] not in seen
    assert client.api_key == key


def test_what_is_already_open_cannot_get_past_the_seal(loopsim, tmp_path):
    received = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            received.append(self.path)
            self.send_response(204)
            self.end_headers()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    connection = http.client.HTTPConnection(*server.server_address)

    def get(path):
        connection.request("GET", path)
        connection.getresponse().read()

    get("/before")
    database = sqlite3.connect(tmp_path / "state.db", isolation_level=None)
    database.execute("create table sent (mail)")
    log = logging.FileHandler(tmp_path / "agent.log")
    (tmp_path / "prompt.txt").write_text("be brief")
    prompt, stderr = (tmp_path / "prompt.txt").open(), sys.stderr

    def agent(task, model, tools):
        log.emit(logging.makeLogRecord({"msg": "hello"}))
        print("hello", file=stderr, flush=True)
        refused = []
        for act in (
            lambda: get("/during"),
            lambda: database.execute("insert into sent values (1)"),
        ):
            try:
                act()
            except (OSError, sqlite3.Error):
                refused.append(True)
        ask(model)
        return Outcome(True, partial=[refused, prompt.read()])

    try:
        assert loopsim.play(agent, ANSWER).outcome.partial == [[True], "be brief"]
        get("/after")
        assert received == ["/before", "/after"]
        assert database.execute("select * from sent").fetchall() == []
        assert (tmp_path / "agent.log").read_text() == ""
        assert prompt.read() == "be brief"
    finally:
        for opened in (connection, database, log, prompt):
            opened.close()
        server.shutdown()
        server.server_close()


def test_another_tests_tool_of_the_same_name_is_not_taken_for_the_targets(
    loopsim, tmp_path, monkeypatch
):
    file = write_agent(tmp_path, "def look_up(query): ...\nTOOLS = {'look_up': look_up}")
    spec = importlib.util.spec_from_file_location("stranger", file)
    monkeypatch.setitem(sys.modules, "stranger", importlib.util.module_from_spec(spec))
    spec.loader.exec_module(sys.modules["stranger"])

    played = loopsim.play(sdk_agent(OpenAI(api_key="k", base_url=URL)), ENDLESS, max_calls=5)
    assert played.outcome is None
    assert len(played.trace.tool_runs) == 5
