"""Reads the trace that a run left in its folder, however its process ended."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from loopsim.engine.recorder import EventFile, read_events
from loopsim.engine.user_code import is_user_file
from loopsim.runners.python.fork_server import GONE
from loopsim.trace import Abort, Blocked, Ending, Event, Frame, Trace

_DUMPED_FRAME = re.compile(r'File "(.+)", line (\d+) in (.+)')


def note_refusal(folder: Path, blocked: Blocked) -> None:
    """What the gate refused goes among the run's own events, in its place."""
    with suppress(OSError), closing(EventFile(folder / "events")) as events:
        events(blocked)


def read_trace(folder: Path, status: int) -> Trace:
    trace = Trace.of(_with_causes(read_events(folder / "events")))
    if trace.ending is None and trace.abort is None:
        dump = (folder / "stack").read_text(errors="replace") if (folder / "stack").exists() else ""
        frames = [Frame(file, int(line), name) for file, line, name in _DUMPED_FRAME.findall(dump)]
        own = tuple(frame for frame in reversed(frames) if is_user_file(frame.file))
        at = trace.steps[-1].at if trace.steps else 0.0
        if -status == getattr(signal, "SIGPROF", None):
            trace.add(Abort("spin", at, own))
        else:
            trace.add(Abort("died", at, own, _how_it_died(status, dump)))
    return trace


def _with_causes(events: Iterable[Event]) -> Iterator[Event]:
    """Native code raises its own error when the kernel refuses it, with no `SealError` behind."""
    just_refused = False
    for event in events:
        if isinstance(event, Ending) and just_refused and (event.exception or event.exit_code):
            event = replace(event, causes=(*event.causes, "SealError"))
        just_refused = isinstance(event, Blocked)
        yield event


def _how_it_died(status: int, dump: str) -> str:
    if -status in signal.valid_signals():
        return f"it was ended by {signal.Signals(-status).name}"
    last_line = dump.strip().rpartition("\n")[2]
    return last_line if status == GONE else f"it exited with status {status}. {last_line}".strip()
