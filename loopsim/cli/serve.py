"""`loopsim serve`."""

from __future__ import annotations

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from loopsim.cli import flags
from loopsim.cli.parsing import Word
from loopsim.errors import UsageError
from loopsim.options import Options

if TYPE_CHECKING:
    from loopsim.loopback.http import Handler

DEFAULT_SCENARIO = "healthy/direct-answer"


@flags.with_options("tool_result", "seed")
def serve(
    scenario: Annotated[
        str | None, Word("-k --scenario", "ID-OR-FILE", f"Play this scenario. [{DEFAULT_SCENARIO}]")
    ] = None,
    cassette: Annotated[Path | None, Word("--cassette", "FILE", "Play this recording.")] = None,
    upstream: Annotated[
        str | None, Word("--upstream", "URL", "Be a budget gateway in front of this provider.")
    ] = None,
    max_tokens: Annotated[
        int | None, Word("--max-tokens", "N", "The gateway's budget for each run. [1000000]")
    ] = None,
    store: Annotated[
        str | None, Word("--store", "URL-OR-FILE", "Keep the gateway's counts in Redis or a file.")
    ] = None,
    period: Annotated[
        str | None,
        Word("--period", "PERIOD", "Renew its budget each hour, day, month or N seconds."),
    ] = None,
    real_tool: Annotated[
        list[str] | None, Word("--real-tool", "NAME", "Let the model call this tool; '*' for all.")
    ] = None,
    host: Annotated[str, Word("--host", "ADDRESS", "Where to listen. [127.0.0.1]")] = "127.0.0.1",
    port: Annotated[int, Word("--port", "N", "0 picks a free one. [8765]")] = 8765,
    *,
    given: flags.Given,
) -> None:
    """Stand in for a provider, or hold each run to a budget in front of one.

    It prints the variables that point a client at it, and runs until it is interrupted.
    """
    own = {"max_tokens": max_tokens, "real_tool": real_tool or None}
    options = flags.project_options(given | {n: v for n, v in own.items() if v is not None})
    if sum(source is not None for source in (scenario, cassette, upstream)) > 1:
        raise UsageError("Give only one of --scenario, --cassette and --upstream.")
    for name, value in (("--max-tokens", max_tokens), ("--store", store), ("--period", period)):
        if value is not None and upstream is None:
            raise UsageError(f"{name} is for the gateway's budget, so it needs --upstream.")
    if not 0 <= port < 2**16:
        raise UsageError("--port must be from 0 to 65535.")
    from loopsim.loopback.http import listen, new_server, url_of
    from loopsim.loopback.mcp import PATH
    from loopsim.runners.command.environment import base_urls

    handler: Handler
    if upstream is not None:
        from loopsim.serve.gateway import Gateway

        gateway = Gateway(upstream, options.max_tokens, _say, store, period)
        handler, what = gateway.handle, f"a budget of {options.max_tokens:,} tokens a run"
    else:
        handler, what = _fake_provider(scenario, cassette, options)
    with listen(host, port) as listener:
        url = url_of(listener)
        variables = base_urls(url)
        if cassette is None and upstream is None:
            variables["LOOPSIM_MCP_URL"] = url + PATH
        _say(f"serving {what} at {url}")
        print("\n".join(f"export {name}={value}" for name, value in variables.items()), flush=True)
        with suppress(KeyboardInterrupt):
            new_server(handler).run([listener])


def _fake_provider(
    scenario: str | None, cassette: Path | None, options: Options
) -> tuple[Handler, str]:
    if cassette is not None:
        from loopsim.cassette import load_cassette
        from loopsim.serve.cassette_server import CassetteServer

        return CassetteServer(load_cassette(cassette)).handle, str(cassette)
    from loopsim.serve.scenario_server import ScenarioServer
    from loopsim.suite.options import one_scenario

    chosen = one_scenario(scenario or DEFAULT_SCENARIO, options if scenario else Options())
    return ScenarioServer(chosen, options).handle, chosen.id


def _say(message: str) -> None:
    from loopsim.report.text import inert

    print(f"loopsim: {inert(message)}", file=sys.stderr, flush=True)


COMMANDS = {"serve": serve}
