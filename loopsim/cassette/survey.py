"""Many runs at once: their spread, those that look stuck, and a budget that fits the rest."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from loopsim.cassette.inspection import SCHEMA_VERSION, inspect
from loopsim.cassette.load import load_all
from loopsim.cassette.model import NO_CONTENT, Cassette, CassetteError
from loopsim.cassette.text import printable
from loopsim.runners import usable_cores
from loopsim.units import counted

HEADROOM = 1.5
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".gz")
# Each measure, with its name in `Budget`.
_LIMITS = {
    "model_calls": "iterations",
    **{name: name for name in ("tool_calls", "tokens", "dollars", "seconds")},
}
_SHARES = {"least": 0.0, "median": 0.5, "90%": 0.9, "99%": 0.99, "most": 1.0}
_FAR_OUT = 3  # times the median
_FILES_A_PROCESS = 100  # fewer do not pay for starting one
_LISTED = 20


class RunTotals(NamedTuple):
    """All that is kept of a run. A measure is None where the file does not give it."""

    name: str
    id: str
    model_calls: int
    tool_calls: int
    tokens: int | None
    dollars: float | None
    seconds: float | None
    has_content: bool
    loop: str | None
    stuck: bool


@dataclass(frozen=True)
class Survey:
    runs: Sequence[RunTotals]
    unread: Sequence[str] = ()  # why each file that was left out could not be read
    lists_all: bool = False  # for the traces of one file, whose names the user cannot see

    def spread(self, measure: str) -> dict[str, float]:
        known = sorted(v for run in self.runs if (v := getattr(run, measure)) is not None)
        ranks = {name: max(1, math.ceil(share * len(known))) for name, share in _SHARES.items()}
        return {name: known[rank - 1] for name, rank in ranks.items() if known}

    def budget(self) -> dict[str, float | None]:
        """A limit is None, which turns it off, unless every healthy run gives its measure."""
        limits: dict[str, float | None] = {}
        for measure, limit in _LIMITS.items():
            values = [getattr(run, measure) for run in self.runs if not run.stuck]
            if values:
                limits[limit] = None if None in values else _above(max(values), measure)
        return limits

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA_VERSION,
            "spread": {measure: self.spread(measure) for measure in _LIMITS},
            "budget": self.budget(),
            "runs": [run._asdict() for run in self.runs],
            "unread": self.unread,
        }

    def to_text(self) -> str:
        from tabulate import tabulate

        stuck = sorted((run for run in self.runs if run.stuck), key=lambda run: -run.model_calls)
        rows = [
            [measure.replace("_", " "), *(_shown(value, measure) for value in spread.values())]
            for measure in _LIMITS
            if (spread := self.spread(measure))
        ]
        headers = [counted(len(self.runs), "run"), *_SHARES]
        table = tabulate(rows, headers, "plain", disable_numparse=True, stralign="right")
        parts = [table, _listing("Traces", [*map(_line, self.runs)] * self.lists_all)]
        parts.append(
            _listing("Runs that look stuck", [*map(_line, stuck)]) or "No run looks stuck."
        )
        if blind := sum(not run.has_content for run in self.runs):
            parts.append(f"{counted(blind, 'run')} could not be judged. {NO_CONTENT}")
        parts.append(_listing("Files that were left out", self.unread))
        if limits := self.budget():
            others = counted(len(self.runs) - len(stuck), "other run" if stuck else "run")
            given = ", ".join(f"{name}={value}" for name, value in limits.items())
            parts.append(f"This would have stopped none of the {others}:\n  Budget({given})")
            parts += ["None marks a measure that some runs do not give."] * (
                None in limits.values()
            )
        return "\n\n".join(filter(None, parts))


def _above(most: float, measure: str) -> float:
    """With room to spare, and rounded up to two figures."""
    wanted = max(most * HEADROOM, 0.01 if measure == "dollars" else most + 1)
    unit = 10.0 ** (math.floor(math.log10(wanted)) - 1)
    rounded = round(math.ceil(round(wanted / unit, 6)) * unit, 6)
    return rounded if measure == "dollars" else math.ceil(rounded)


def _shown(value: float, measure: str) -> str:
    return f"{value:,.{ {'dollars': 4, 'seconds': 1}.get(measure, 0) }f}"


def _line(run: RunTotals) -> str:
    facts = [run.name, run.id, counted(run.model_calls, "model call"), run.stuck and run.loop]
    return "  ".join(str(fact) for fact in facts if fact)


def _listing(title: str, lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - _LISTED:,} more, which --json lists"] * (len(lines) > _LISTED)
    shown = "".join(f"\n  {printable(line)}" for line in (*lines[:_LISTED], *more))
    return shown and f"{title} ({len(lines):,}):{shown}"


def survey(folder: Path) -> Survey:
    """Every run in the folder and those below it. One file a process is in memory at a time."""
    found = (file for file in folder.rglob("*") if file.suffix.lower() in _SUFFIXES)
    files = sorted(str(f) for f in found if f.is_file() and not f.name.startswith("."))
    if (jobs := min(usable_cores(), len(files) // _FILES_A_PROCESS)) > 1:
        with ProcessPoolExecutor(jobs) as pool:
            read = [*pool.map(_read, files, chunksize=10)]
    else:
        read = [*map(_read, files)]
    runs = [run for each in read if isinstance(each, list) for run in each]
    unread = [each for each in read if isinstance(each, str)]
    if not runs:
        why = f": {unread[0]}" if unread else f" named {', '.join(f'*{s}' for s in _SUFFIXES)}."
        raise CassetteError(f"cannot read any run in {folder}, which has no usable file{why}")
    return replace(survey_of(runs), unread=unread)


def survey_of(runs: Sequence[RunTotals]) -> Survey:
    """A loop that the detector lets pass is stuck too, if it went on far longer than is usual."""
    usual = sorted(run.model_calls for run in runs)[(len(runs) - 1) // 2]
    far_out = (bool(run.loop) and run.model_calls > _FAR_OUT * usual for run in runs)
    return Survey([r._replace(stuck=r.stuck or out) for r, out in zip(runs, far_out, strict=True)])


def _read(file: str) -> list[RunTotals] | str:
    try:
        return totals_of(file, load_all(file))
    except CassetteError as error:
        return str(error)


def totals_of(file: str, cassettes: Sequence[Cassette]) -> list[RunTotals]:
    found = []
    for number, cassette in enumerate(cassettes, 1):
        summary = inspect(cassette)
        calls, loop = summary.calls, summary.loop
        # It never got out of its retries, or of a stretch that the detector had doubts about.
        doubted = summary.warning or (loop and loop.pattern == "unbounded-retry")
        never_left = loop and loop.last_call == len(calls)
        is_metered = all(call.tokens or call.stop.startswith("error") for call in calls)
        totals = RunTotals(
            f"{file}#{number}" if len(cassettes) > 1 else file,
            *(cassette.id, len(calls), len(summary.tools)),
            tokens=sum(call.tokens for call in calls) * is_metered or None,
            dollars=summary.dollars if is_metered and not summary.unpriced_models else None,
            seconds=summary.seconds,
            has_content=summary.has_content,
            loop=f"{loop.pattern} from call {loop.first_call}" if loop else None,
            stuck=bool(summary.stall or (doubted and never_left)),
        )
        found.append(totals)
    return found
