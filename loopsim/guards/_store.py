"""Counters that processes share: in Redis, or in an SQLite file on one machine."""

from __future__ import annotations

import logging
import math
import os
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from loopsim.guards._stop import require_positive

_IN_MEMORY = ":memory:"
_WAIT_SECONDS = 2.0
_REST_SECONDS = 5.0  # after a failure, so that one call in so many waits for a dead store
_DAY = 86_400
_PERIODS = {"hour": 3600, "day": _DAY, "month": 31 * _DAY}

# For each key: when it may be forgotten, and the amounts to add to its counters.
Changes = dict[str, tuple[float, Counter[str]]]


class StoreDown(Exception):
    """The store could not be reached. Its text holds no address, as that may hold a password."""


def period_key(name: str, period: str | float | None, at: float) -> tuple[str, float]:
    """The key of the period that holds this moment, and when it may be forgotten."""
    if period is None:
        return f"loopsim:{name}", math.inf
    if isinstance(period, str) and period not in _PERIODS:
        raise ValueError(f"period must be 'hour', 'day', 'month' or seconds, not {period!r}")
    seconds = _PERIODS[period] if isinstance(period, str) else period
    require_positive(period=seconds)
    which = f"{datetime.fromtimestamp(at, UTC):%Y-%m}" if period == "month" else int(at // seconds)
    return f"loopsim:{name}:{period}:{which}", at + seconds + _DAY


class Store(ABC):
    may_wait = True  # for the network, or for another process

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unsent: Changes = {}
        self._rests_until = 0.0

    def add(self, key: str, expires: float, amounts: Mapping[str, int]) -> dict[str, int]:
        """Add at one stroke, and give the totals. What cannot be sent goes with a later call."""
        with self._lock:
            self._unsent.setdefault(key, (expires, Counter()))[1].update(amounts)
            if time.monotonic() < self._rests_until:
                raise StoreDown("the store is down")
            try:
                totals = self._apply(self._unsent, key)
            except Exception as error:
                self._rests_until = time.monotonic() + _REST_SECONDS
                down = StoreDown(f"the store is down ({type(error).__name__})")
                logging.getLogger("loopsim.guards").error("%s", down)
                raise down from error
            self._unsent = {}
        return {name: totals.get(name, 0) for name in amounts}

    @abstractmethod
    def _apply(self, changes: Changes, key: str) -> dict[str, int]:
        """Make all the changes or none, and read the counters of one key."""


class _Redis(Store):
    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            from redis import Redis
        except ImportError:
            raise ImportError("a Redis store needs: pip install 'agent-loopsim[redis]'") from None
        waits = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _WAIT_SECONDS)
        self._redis: Any = Redis.from_url(url, decode_responses=True, **waits)

    def _apply(self, changes: Changes, key: str) -> dict[str, int]:
        transaction = self._redis.pipeline()
        for changed, (expires, amounts) in changes.items():
            for name, amount in amounts.items():
                if amount:
                    transaction.hincrby(changed, name, amount)
            if expires < math.inf:
                transaction.expire(changed, max(int(expires - time.time()), 1))
        return {name: int(total) for name, total in transaction.hgetall(key).execute()[-1].items()}


class _Sqlite(Store):
    def __init__(self, path: str) -> None:
        import sqlite3

        super().__init__()
        self.may_wait = path != _IN_MEMORY
        try:
            if path != _IN_MEMORY:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
            self._file = sqlite3.connect(path, timeout=10, check_same_thread=False)
            # Changing to a write-ahead log does not wait for other processes, and needs only one.
            with suppress(sqlite3.OperationalError):
                self._file.execute("PRAGMA journal_mode = WAL")
            self._file.executescript(
                "PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS counts_v1"
                " (key, name, total, expires, PRIMARY KEY (key, name)) WITHOUT ROWID;"
                "CREATE INDEX IF NOT EXISTS expiry_v1 ON counts_v1 (expires);"
            )
        except (OSError, sqlite3.Error) as error:
            raise ValueError(f"cannot keep counts in {path}: {error}") from None

    def _apply(self, changes: Changes, key: str) -> dict[str, int]:
        with self._file as file:
            file.execute("DELETE FROM counts_v1 WHERE expires < ?", (time.time(),))
            file.executemany(
                "INSERT INTO counts_v1 VALUES (?, ?, ?, ?)"
                " ON CONFLICT (key, name) DO UPDATE SET total = total + excluded.total",
                [
                    (changed, name, amount, expires)
                    for changed, (expires, amounts) in changes.items()
                    for name, amount in amounts.items()
                    if amount
                ],
            )
            return dict(file.execute("SELECT name, total FROM counts_v1 WHERE key = ?", (key,)))


def address(where: str | os.PathLike[str] | None) -> str:
    """By default, what LOOPSIM_STORE names, or else a file in the user's state folder."""
    where = os.fspath(where or os.environ.get("LOOPSIM_STORE") or _usual_file())
    return where if "://" in where else os.path.abspath(where)


def open_store(address: str | None) -> Store:
    """With no address, a new store in memory."""
    return _shared(address, os.getpid()) if address else _Sqlite(_IN_MEMORY)


@cache
def _shared(where: str, process: int) -> Store:
    """One for each process, since a connection must not cross a fork."""
    return _Redis(where) if "://" in where else _Sqlite(where)


def _usual_file() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state, "loopsim", "allowances.sqlite3")
