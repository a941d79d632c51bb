"""`replay`, and what it shares with `record`: one run in a process of its own."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from loopsim.adapters.target import Location
from loopsim.cassette.load import load_cassette
from loopsim.cassette.matcher import Divergence
from loopsim.cassette.model import Cassette, CassetteError
from loopsim.cassette.replaying import ReplayedTools, Replaying, playable
from loopsim.cassette.scrub import Scrubber
from loopsim.cassette.turns import turns_of
from loopsim.engine.job import Job
from loopsim.errors import UsageError
from loopsim.options import DEFAULT_TASK, FLAGS, Options
from loopsim.runners.python.runner import PythonRunner
from loopsim.runners.python.setup import Setup
from loopsim.suite.jobs import finite
from loopsim.trace import Ceilings, Trace

UNLIMITED = 10**12
File = str | os.PathLike[str]


@dataclass(frozen=True)
class Replay:
    trace: Trace
    divergence: Divergence | None  # None if the run matched the cassette
    cassette: Cassette


def replay(file: File | Cassette, target: Any, options: Options | None = None) -> Replay:
    """Run the target against the cassette, offline. Raises `UsageError` if it cannot be run."""
    cassette = file if isinstance(file, Cassette) else load_cassette(file)
    options = as_recorded(cassette, options or Options())
    # The calendar starts where the recording's did, so that today is the same day.
    starts_at = cassette.recorded_at.timestamp() if cassette.recorded_at else None
    setup = Setup(as_target(target), replace(options, real_tool=(), allow_host=()), starts_at)
    span = max((e.started or 0) + (e.seconds or 0) for e in cassette.exchanges)
    ceilings = Ceilings(UNLIMITED, UNLIMITED, UNLIMITED, options.timeout + 2 * span)
    replies = partial(
        Replaying,
        cassette=cassette,
        is_script=isinstance(setup.target, str) and Location.parse(setup.target).is_script,
        named_tools={*options.fake_tool, *(result.name for result in cassette.tool_results)},
    )
    trace = run_once(setup, ceilings, replies, partial(ReplayedTools, cassette=cassette))
    divergence = trace.noted.get("divergence")
    if divergence is None and trace.ending is None:
        divergence = _never_ended(trace)
    if divergence:
        message = divergence.message + _explanation(divergence, trace, cassette)
        divergence = replace(divergence, message=scrubber_for(setup.target).text(message))
    return Replay(trace, divergence, cassette)


def as_recorded(cassette: Cassette, options: Options) -> Options:
    """The options, with those that started the recorded run where none are given."""
    if (run := cassette.run) is None:
        return with_defaults(options, {"task": _first_prompt(cassette)})
    if missing := sorted(set(run.fake_tools) - options.fake_tool.keys()):
        flags = " ".join(f"--fake-tool {name}=module:function" for name in missing)
        raise UsageError(f"The recording was made with {flags}. Pass that again.")
    return with_defaults(options, run.start)


def with_defaults(options: Options, stored: Mapping[str, Any]) -> Options:
    """An option that is still at its default takes the stored value. Tables combine."""
    values: dict[str, Any] = {}
    for name, value in stored.items():
        if isinstance(given := getattr(options, name), Mapping):
            values[name] = {**value, **given}
        elif given == FLAGS[name].default:
            values[name] = value
    return replace(options, **values)


def as_target(target: Any) -> Any:
    return os.fspath(target) if isinstance(target, os.PathLike) else target


def _first_prompt(cassette: Cassette) -> str:
    for turn in turns_of(playable(cassette)):
        return next((m.text for m in turn.request.messages if m.role == "user"), DEFAULT_TASK)
    raise CassetteError(
        "The cassette holds no call to an API that loopsim speaks; `loopsim inspect` lists what "
        "it does hold."
    )


def run_once(
    setup: Setup, ceilings: Ceilings, replies: Callable[..., Any], tools: Callable[..., Any]
) -> Trace:
    job = Job(
        finite(),
        ceilings=ceilings,
        spin_seconds=600.0 if setup.live else 8.0,
        replies=partial(replies, env_folders=folders_around(setup.target)),
        tools=tools,
    )
    with PythonRunner(setup) as runner:
        trace = runner.run(job)
    if trace.unusable:
        raise UsageError(scrubber_for(setup.target).text(trace.unusable))
    return trace


def scrubber_for(target: Any) -> Scrubber:
    """Knows the secrets of this environment, and of the .env files around the target."""
    return Scrubber(env_folders=folders_around(target))


def folders_around(target: Any) -> list[Path]:
    file = Location.parse(target).file if isinstance(target, str) else None
    return list(dict.fromkeys([Path.cwd(), *([file.parent] if file else [])]))


def _never_ended(trace: Trace) -> Divergence:
    assert trace.abort
    why = trace.abort.detail if trace.abort.reason == "died" else trace.abort.reason
    calls = len(trace.model_calls)
    return Divergence("longer", f"the run did not return after model call {calls} ({why})")


def _explanation(divergence: Divergence, trace: Trace, cassette: Cassette) -> str:
    lines = []
    if trace.ending and trace.ending.exception:
        lines.append(f"the run raised {trace.ending.exception}: {trace.ending.message}")
    if trace.blocked:
        lines.append(f"the seal refused {trace.blocked[-1].what}")
    if divergence.kind == "longer" and cassette.interrupted:
        lines.append("the recording was cut short before its run had ended")
    return "".join(f"\n{line}" for line in lines)
