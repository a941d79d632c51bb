"""Recording and replaying a small tool loop through the real SDKs."""

import itertools
from pathlib import Path

import pytest
from wire.sdks import Server, body_of, connect

from loopsim.cassette import CassetteWriter, Divergence, Matcher, Scrubber, load_cassette
from loopsim.messages import Reply, StopReason, ToolCall, Usage
from loopsim.wire import HttpResponse

REAL = Path(__file__).parents[3] / "shared" / "real-cassettes"
needs_real = pytest.mark.skipif(not REAL.is_dir(), reason=f"no real cassettes in {REAL}")


def script(turns, query="page {}"):
    for turn in range(turns):
        call = ToolCall(f"call_{turn}", "search", f'{{"q":"{query.format(turn)}"}}')
        yield Reply("", (call,), StopReason.TOOL_CALLS, Usage(100 + 50 * turn, 10))
    yield Reply("Done: naïve 日本語.", usage=Usage(100 + 50 * turns, 10))


def run_loop(sdk, mode="whole", result="result {}".format):
    for turn in itertools.count():
        seen = sdk.ask(mode)
        if not seen.calls:
            return seen.text
        sdk.answer(seen, [result(turn)])


def served(exchange):
    return HttpResponse(exchange.status, exchange.headers, [(0, exchange.body)])


def recording(writer, server, gap=1.0):
    clock = itertools.count(0, gap)

    def handle(http):
        response = server(http)
        body = body_of(response)
        writer.add_exchange(
            http, response.status, response.headers, body, started=next(clock), seconds=0.5
        )
        return HttpResponse(response.status, response.headers, [(0, body)])

    return handle


def record(path, api="chat", mode="whole", turns=3, task="Find it.", **options):
    with CassetteWriter(path, scrubber=Scrubber({})) as writer:
        run_loop(connect(api, recording(writer, Server(*script(turns))), task), mode, **options)
    return load_cassette(path)


class Diverged(BaseException):
    """Passes through the SDKs, which wrap ordinary exceptions."""


def replaying(matcher: Matcher):
    def handle(http):
        found = matcher.match(http)
        if isinstance(found, Divergence):
            raise Diverged(found)
        return served(found)

    return handle
