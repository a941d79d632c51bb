"""What the caller of a command got back: its exit status, and what it printed."""

from __future__ import annotations

import re
import signal

from loopsim.engine.snapshot import Snapshot
from loopsim.model.words import MARKER
from loopsim.trace import Abort, Ending, Trace
from loopsim.world.environment import printable

_EXHAUSTED = {
    "RecursionError": re.compile(r"RecursionError|call stack size exceeded|stack.?overflow", re.I),
    "MemoryError": re.compile(r"MemoryError|out of memory"),
}
_NAMES_AN_ERROR = re.compile(r"^\S*(Error|Exception|error|panic)\b.*:", re.MULTILINE)
_TAIL_CHARS = 20_000
_TOKEN = re.compile(r"\\[nrt]|([^\W_]+)")
_SHORTEST_TRACE = 6  # characters of a result that are worth looking for


def ending_of(
    trace: Trace, status: int, at: float, whole: tuple[str, str], recent: tuple[str, str]
) -> Ending | Abort:
    """`whole` is standard output and error; `recent` is their part since the last model call."""
    printed, errors = whole[0], whole[1][-_TAIL_CHARS:]
    causes = tuple(name for name, sign in _EXHAUSTED.items() if status and sign.search(errors))
    if status < 0 and not causes:
        return Abort("died", at, detail=f"it was ended by {signal.strsignal(-status)}")
    seen = Snapshot({step.marker for step in trace.steps if step.marker})
    value = seen.take(printed)
    return Ending(
        at,
        len(trace.steps),
        value,
        message=complaint(errors) if status else "",
        causes=causes,
        exit_code=status,
        last_words=tuple(Snapshot(()).take(text) for text in recent),
        kept=frozenset(seen.found | _results_reprinted(trace, printed)),
    )


def complaint(output: str) -> str:
    """The line that says what went wrong. Many runtimes print a stack after it."""
    named = list(_NAMES_AN_ERROR.finditer(output))
    text = output[named[-1].start() :] if named else output.strip().rpartition("\n")[2]
    return printable(text.partition("\n")[0])[:300]


def _results_reprinted(trace: Trace, printed: str) -> set[str]:
    """A real tool's result is JSON on the wire, and the command may print it in another form."""
    runs = [run for run in trace.tool_runs if run.marker and not MARKER.fullmatch(run.marker)]
    words = _words(printed) if runs else ""
    found = set()
    for run in runs:
        strings = re.findall(r'"((?:[^"\\]|\\.)*)(?:"(\s*:)?|$)', run.result)
        pieces = [_words(text)[:40] for text, is_key in strings if not is_key]
        longest = max(pieces, key=len, default="")
        if any(len(p) >= _SHORTEST_TRACE and p in words for p in (_words(run.marker), longest)):
            found.add(run.marker or "")
    return found


def _words(text: str | None) -> str:
    return " ".join(filter(None, _TOKEN.findall(text or "")))
