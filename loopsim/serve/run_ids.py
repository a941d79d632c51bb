"""How a client names its run, and how many runs are remembered."""

from __future__ import annotations

import re
from collections import OrderedDict
from typing import TypeVar

from loopsim.loopback.http import Visit

K = TypeVar("K")
V = TypeVar("V")
MAX_RUNS = 1_000  # beyond this, the one that has been quiet for longest is forgotten
HEADER = "x-loopsim-run"
_PREFIX = re.compile(r"/runs/([^/]+)")


def take_run_id(visit: Visit) -> str | None:
    """The id in the path, which is then removed from it, or else the one in the header."""
    if prefix := _PREFIX.match(visit.path):
        visit.path = visit.path[prefix.end() :]
        return prefix[1]
    return visit.headers.get(HEADER) or None


def keep_recent(entries: OrderedDict[K, V], key: K, value: V) -> tuple[K, V] | None:
    """Put an entry last. Returns the oldest, if it had to go to make room."""
    entries[key] = value
    entries.move_to_end(key)
    return entries.popitem(last=False) if len(entries) > MAX_RUNS else None
