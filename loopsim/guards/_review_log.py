"""The breaker's append-only log, one JSON object a line, and a summary of many such logs."""

from __future__ import annotations

import json
import logging
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Literal

Event = Literal["rejected", "approved", "half-open", "stopped"]


@dataclass(frozen=True, slots=True)
class Entry:
    run: str
    round: int
    event: Event
    state: str
    classes: tuple[str, ...]
    device: str | None  # what ended the loop in this round, if anything did
    judge_error: str | None
    schema: Literal[1] = 1


@dataclass(frozen=True, slots=True)
class Firing:
    """`rate` is the share of runs in which a device fired; `rounds` has each one's first round."""

    rate: float
    rounds: tuple[int, ...]


def append_entry(path: str | os.PathLike[str], entry: Entry) -> None:
    try:
        with open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps(asdict(entry)) + "\n")
    except OSError:  # a full disk must not cost the caller its draft
        logging.getLogger("loopsim.guards").exception("could not append to %s", path)


def summarize_logs(*paths: str | os.PathLike[str]) -> dict[str, Firing]:
    """How often, and in which rounds, each stop device fired."""
    runs: set[str] = set()
    fired: defaultdict[str, dict[str, int]] = defaultdict(dict, {"breaker": {}, "round-cap": {}})
    for path in paths:
        for entry in _read(path):
            runs.add(entry.run)
            if entry.device:
                fired[entry.device].setdefault(entry.run, entry.round)
    return {
        device: Firing(len(rounds) / max(len(runs), 1), tuple(sorted(rounds.values())))
        for device, rounds in fired.items()
    }


def _read(path: str | os.PathLike[str]) -> Iterator[Entry]:
    from pydantic import TypeAdapter, ValidationError

    adapter = TypeAdapter(Entry)
    with open(path, encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                yield adapter.validate_json(line)
            except ValidationError as error:
                first = error.errors()[0]
                cause = ": ".join([*map(str, first["loc"]), first["msg"]])
                raise ValueError(
                    f"{path}, line {number}: not a review log entry ({cause})"
                ) from None
