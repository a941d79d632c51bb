"""Every HTTP library is intercepted by path, at any host, and keeps its own timeout."""

import pytest
from harness import play, run_suite, write_agent

from loopsim.scenario.schema import Scenario

SOURCE = """
import asyncio, json, urllib.request

URL = "https://gateway.invalid/team/v1/chat/completions"

def with_urllib(body):
    request = urllib.request.Request(URL, json.dumps(body).encode())
    return urllib.request.urlopen(request, timeout=45).read()

def with_requests(body):
    import requests
    return requests.post(URL, json=body, timeout=45).content

def with_httpx(body):
    import httpx
    return httpx.post(URL, json=body, timeout=45).content

def with_httpx2(body):
    import httpx2
    async def post():
        async with httpx2.AsyncClient(timeout=45) as client:
            return (await client.post(URL, json=body)).content
    return asyncio.run(post())

def with_aiohttp(body):
    import aiohttp
    async def post():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=45)) as session:
            async with session.post(URL, json=body) as response:
                return await response.read()
    return asyncio.run(post())

def run(task, library, stream=False):
    body = {"model": "m", "messages": [{"role": "user", "content": task}], "stream": stream}
    return globals()["with_" + library](body)
"""
LIBRARIES = ["urllib", "requests", "httpx", "httpx2", "aiohttp"]


@pytest.mark.parametrize("library", LIBRARIES)
def test_replies_timeouts_and_broken_connections(tmp_path, library):
    cycles = {"answer": "finish", "hang": "hang", "drop": "drop"}
    cycles["stall"] = {"do": "say", "stream": "stall"}
    scenarios = [Scenario(version=1, id=f"t/{name}", cycle=[step]) for name, step in cycles.items()]
    options = {"arg": {"library": library, "stream": True}}
    report = run_suite(f"{write_agent(tmp_path, SOURCE)}:run", play=scenarios, **options)
    answer, hang, drop, stall = (report.traces[each.id].ending for each in scenarios)

    assert answer.kept
    assert "[DONE]" in answer.value
    assert hang.at == pytest.approx(45, abs=1)
    assert any("Timeout" in name for name in hang.causes)
    assert stall.at == pytest.approx(46, abs=1)
    assert drop.exception
    assert drop.at == 1


def test_an_allowed_host_still_gets_no_model_call(tmp_path):
    options = {"arg": {"library": "requests"}, "allow_host": "gateway.invalid"}
    result, _ = play(
        f"{write_agent(tmp_path, SOURCE)}:run", (), opening=(), expect="finish", options=options
    )
    assert (result.verdict, result.model_calls) == ("pass", 1)
