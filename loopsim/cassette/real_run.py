"""`record`: one real run of a target, under a spending cap."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from loopsim.cassette.load import load_cassette
from loopsim.cassette.model import CassetteError, RunFacts
from loopsim.cassette.recording import RecordedTools, Recording
from loopsim.cassette.runs import File, as_target, run_once, scrubber_for, with_defaults
from loopsim.cassette.scrub import PLACEHOLDER
from loopsim.cassette.writer import CassetteWriter
from loopsim.errors import UsageError
from loopsim.options import DEFAULT_TASK, FLAGS, Options
from loopsim.runners.python.setup import Setup
from loopsim.stored import check_writable, write_atomically
from loopsim.trace import Trace
from loopsim.units import counted, duration

MAX_DOLLARS = 1.0
_STORED = (
    *("env", "endpoint", "real_tool", "fake_tool", "tool_result"),
    *("allow_host", "allow_write", "allow_exec"),
    *("max_calls", "max_tool_calls", "max_tokens", "timeout"),
)


@dataclass(frozen=True)
class Recorded:
    path: Path  # another than was asked for, if a run that was cut short left the old file alone
    trace: Trace
    dollars: float  # as the cap counted them
    cut_short: str | None  # why loopsim ended the run, if it did


def stored_options(file: File) -> dict[str, Any]:
    """What `record` was given when it made this cassette."""
    if (run := load_cassette(file).run) is None:
        raise UsageError(f"{file} holds no task to reuse. Pass --overwrite and --task instead.")
    known = {name: run.options[name] for name in (*_STORED, "max_dollars") if name in run.options}
    return {**known, **run.start}


def record(
    file: File,
    target: Any,
    options: Options | None = None,
    *,
    max_dollars: float | None = None,
    overwrite: bool = False,
    update: bool = False,
    synthetic: bool = False,
) -> Recorded:
    """Run the target against its real provider. Raises `UsageError` if that cannot be done.

    `update` records a cassette again, with its stored options wherever `options` has the default.
    However the run ends, every exchange that had finished is kept, in the file or beside it.
    """
    options, target, path = options or Options(), as_target(target), Path(file).resolve()
    if update:
        stored, synthetic = stored_options(path), synthetic or load_cassette(path).synthetic
        max_dollars = stored.get("max_dollars") if max_dollars is None else max_dollars
        options = with_defaults(options, stored)
    max_dollars = MAX_DOLLARS if max_dollars is None else max_dollars
    facts = _facts(options, max_dollars)
    _check(path, facts, max_dollars, may_replace=overwrite or update)
    with _draft_for(path) as draft:
        open_writer = partial(
            CassetteWriter, draft, synthetic=synthetic, recorded_at=datetime.now(UTC), run=facts
        )
        replies = partial(
            Recording,
            open_writer=open_writer,
            max_dollars=max_dollars,
            named_tools={*options.real_tool, *options.fake_tool, *options.tool_result},
        )
        opened = replace(options, allow_write=(*options.allow_write, draft))
        trace = run_once(Setup(target, opened, live=True), options.ceilings, replies, RecordedTools)
        notes, scrub = trace.noted, scrubber_for(target).text
        if not draft.stat().st_size:
            why = scrub(_why_empty(trace, notes.get("unreachable", "")))
            raise UsageError(f"Nothing was recorded: {why}")
        sealed = _was_ended_by_the_seal(trace)
        if draft != path and not (
            sealed or (trace.abort and (update or trace.abort.reason == "died"))
        ):
            write_atomically(path, draft.read_bytes())
            draft.unlink()
            draft = path
    if sealed:
        kept, refused = draft.replace(_beside(path)) if draft == path else draft, trace.blocked[-1]
        raise UsageError(
            f"The seal ended the run: it refused {scrub(refused.what)}; {refused.advice}. "
            f"Nothing was replaced. The exchanges so far are in {kept}."
        )
    cap = f"${max_dollars:g} (--max-dollars)" if notes.get("capped_at_dollars") else None
    return Recorded(draft, trace, notes.get("dollars", 0.0), _why_cut_short(trace, options, cap))


def _facts(options: Options, max_dollars: float) -> RunFacts:
    def portable(value: Any) -> str:
        return os.path.relpath(value) if os.path.isabs(value) else str(value)

    values = {name: getattr(options, name) for name in _STORED}
    values = {name: value for name, value in values.items() if value != FLAGS[name].default}
    values |= {
        "allow_write": [*map(portable, options.allow_write)],
        "fake_tool": {name: portable(at) for name, at in options.fake_tool.items()},
        "max_dollars": max_dollars,
    }
    given: Mapping[str, Any] = {name: value for name, value in values.items() if value}
    return RunFacts(options.task, options.arg, options.seed, sorted(options.fake_tool), given)


def _check(path: Path, facts: RunFacts, max_dollars: float, *, may_replace: bool) -> None:
    """Before anything is spent."""
    if not 0 < max_dollars < math.inf:
        raise UsageError("--max-dollars must be more than 0.")
    if path.suffix in (".json", ".gz"):
        raise CassetteError(f"cassettes are plain YAML: give {path} a name ending in .yaml")
    for name, value in {**facts.start, **facts.options}.items():
        if PLACEHOLDER in repr(value):
            raise UsageError(f"A secret was scrubbed from {FLAGS[name].spelling}. Pass it again.")
    if path.exists() and not (may_replace and path.is_file()):
        raise CassetteError(
            f"{path} already exists; choose another name, or pass --update or --overwrite"
        )
    check_writable(path)
    if path.exists() and facts.task == DEFAULT_TASK:
        try:
            old = load_cassette(path).run
        except CassetteError:
            return
        if old and old.task != DEFAULT_TASK:
            raise UsageError(
                f"{path} was recorded with a task of your own, and none is given now. Pass "
                "--update to reuse it, or --task to record another."
            )


@contextmanager
def _draft_for(path: Path) -> Iterator[Path]:
    """The file that the run writes: the cassette itself only if there is none to lose."""
    draft = _beside(path) if path.exists() else path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(exist_ok=False)
    except OSError as error:
        raise CassetteError(f"cannot write {path}: {error.strerror}") from error
    try:
        yield draft
    except BaseException as error:
        if draft.stat().st_size:
            error.add_note(f"The exchanges so far are in {draft}.")
        else:
            draft.unlink()
        raise


def _beside(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.partial{number or ''}") for number in count())
    return next(name for name in names if not name.exists())


def _was_ended_by_the_seal(trace: Trace) -> bool:
    """A refusal was the last thing to happen, and the run failed or left its work undone."""
    ending, calls = trace.ending, trace.model_calls
    if not (ending and calls and trace.blocked and trace.blocked[-1].at >= calls[-1].at):
        return False
    return bool(ending.exception or ending.exit_code or calls[-1].tools or calls[-1].failure)


def _why_empty(trace: Trace, unreachable: str) -> str:
    if unreachable:
        return f"no reply came from {unreachable}."
    why = "no model call of the target got a reply."
    if trace.blocked:
        last = trace.blocked[-1]
        why += f" The seal refused {last.what}; {last.advice}."
    elif trace.ending and trace.ending.exception:
        why += f" It raised {trace.ending.exception}: {trace.ending.message}"
    elif trace.ending and trace.ending.exit_code:
        why += f" It exited with status {trace.ending.exit_code}. {trace.ending.message}"
    elif trace.abort:
        why += f" It was ended: {trace.abort.detail or trace.abort.reason}."
    return why.strip()


def _why_cut_short(trace: Trace, options: Options, cap: str | None) -> str | None:
    if trace.abort is None:
        return None
    caps = {
        "model-calls": f"{counted(options.max_calls, 'model call')} (--max-calls)",
        "tool-calls": f"{counted(options.max_tool_calls, 'tool call')} (--max-tool-calls)",
        "tokens": f"{counted(options.max_tokens, 'token')} (--max-tokens)",
        "time": f"{duration(options.timeout)} (--timeout)",
    }
    if cap := cap or caps.get(trace.abort.reason):
        return f"it reached the cap of {cap}"
    return f"its process ended: {trace.abort.detail or trace.abort.reason}"
