"""`record`: one real run of a target, under a spending cap."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from loopsim.cassette.model import RunFacts
from loopsim.cassette.recording import RecordedTools, Recording
from loopsim.cassette.runs import File, as_target, run_once, scrubber_for
from loopsim.cassette.writer import CassetteWriter
from loopsim.errors import UsageError
from loopsim.options import Options
from loopsim.runners.python.setup import Setup
from loopsim.trace import Trace
from loopsim.units import counted, duration

MAX_DOLLARS = 1.0


@dataclass(frozen=True)
class Recorded:
    path: Path
    trace: Trace
    dollars: float  # as the cap counted them
    cut_short: str | None  # why loopsim ended the run, if it did


def record(
    file: File,
    target: Any,
    options: Options | None = None,
    *,
    max_dollars: float = MAX_DOLLARS,
    overwrite: bool = False,
    synthetic: bool = False,
) -> Recorded:
    """Run the target against its real provider. Raises `UsageError` if that cannot be done.

    However the run ends, the file holds every exchange that had finished.
    """
    options, target = options or Options(), as_target(target)
    if not 0 < max_dollars < math.inf:
        raise UsageError("--max-dollars must be more than 0.")
    open_writer = partial(
        CassetteWriter,
        Path(file).resolve(),
        overwrite=overwrite,
        synthetic=synthetic,
        recorded_at=datetime.now(UTC),
        run=RunFacts(options.task, options.arg, options.seed, sorted(options.fake_tool)),
    )
    path = open_writer().path  # a bad name is refused before anything is spent
    replies = partial(
        Recording,
        open_writer=open_writer,
        max_dollars=max_dollars,
        named_tools={*options.real_tool, *options.fake_tool, *options.tool_result},
    )
    trace = run_once(Setup(target, options, live=True), options.ceilings, replies, RecordedTools)
    notes = trace.noted
    if notes.get("exchanges") == 0 or not (notes or path.exists()):
        why = scrubber_for(target).text(_why_empty(trace, notes.get("unreachable", "")))
        raise UsageError(f"Nothing was recorded: {why}")
    cap = f"${max_dollars:g} (--max-dollars)" if notes.get("capped_at_dollars") else None
    return Recorded(path, trace, notes.get("dollars", 0.0), _why_cut_short(trace, options, cap))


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
