"""Locks, queues and threads that wait through the scheduler.

Conditions, events, semaphores, futures and `queue.Queue` are built on these, so they follow.
"""

from __future__ import annotations

import _thread
import queue
import threading
from collections import deque
from importlib import _bootstrap
from types import GenericAlias, SimpleNamespace
from typing import Any

from loopsim.runners.python.clock import real
from loopsim.runners.python.clock.scheduler import Runner, Wait, scheduler

_real_start = threading.Thread.start
_real_join = threading.Thread.join
_real_is_alive = threading.Thread.is_alive


class Lock:
    __slots__ = ("__weakref__", "_held", "_waiters")

    def __init__(self) -> None:
        self._at_fork_reinit()

    def _at_fork_reinit(self) -> None:
        self._held = real.allocate_lock()
        self._waiters: list[Wait] = []

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if self._held.acquire(False):
            return True
        limit = 0 if not blocking else None if timeout < 0 else timeout
        return scheduler.wait_until(lambda: self._held.acquire(False), limit, self._waiters)

    def release(self) -> None:
        self._held.release()
        if self._waiters:
            scheduler.wake_all(self._waiters)

    def locked(self) -> bool:
        return self._held.locked()

    __enter__ = acquire

    def __exit__(self, *_: object) -> None:
        self.release()


class SimpleQueue:
    """Takes no lock of its own, because finalizers put things on it."""

    __class_getitem__: Any = classmethod(GenericAlias)

    def __init__(self) -> None:
        self._items: deque[Any] = deque()
        self._waiters: list[Wait] = []

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        self._items.append(item)
        if self._waiters:
            scheduler.wake_all(self._waiters)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        taken = []

        def take() -> bool:
            try:
                taken.append(self._items.popleft())
            except IndexError:
                return False
            return True

        if not take() and not scheduler.wait_until(take, timeout if block else 0, self._waiters):
            raise queue.Empty
        return taken[0]

    def put_nowait(self, item: Any) -> None:
        self.put(item)

    def get_nowait(self) -> Any:
        return self.get(block=False)

    def empty(self) -> bool:
        return not self._items

    def qsize(self) -> int:
        return len(self._items)


class _Life:
    """Whether a thread has ended, which the scheduler knows before the system does."""

    def __init__(self) -> None:
        self.ended = False
        self.joiners: list[Wait] = []


_postponed: list[threading.Thread] = []
_postponing = False


def postpone_threads() -> None:
    """Leave new threads unscheduled until someone waits, so that the process stays fit to fork."""
    global _postponing
    _postponing = True
    scheduler.before_park = start_postponed_threads


def start_postponed_threads() -> None:
    global _postponing
    _postponing = False
    scheduler.before_park = None
    while _postponed:
        thread = _postponed.pop(0)
        # Since Python 3.13 a fork marks every thread's handle as spent, started or not.
        handles = {n: type(v)() for n, v in vars(thread).items() if "ThreadHandle" in str(type(v))}
        vars(thread).update(handles)
        _launch(thread)


def _start(self: threading.Thread) -> None:
    if "_loopsim_life" in vars(self):
        raise RuntimeError("threads can only be started once")
    vars(self)["_loopsim_life"] = _Life()
    if _postponing:
        _postponed.append(self)
    else:
        _launch(self)


def _launch(thread: Any) -> None:
    life, runner, bootstrap = thread._loopsim_life, Runner(), thread._bootstrap

    def run_in_turn() -> None:
        scheduler.enter(runner)
        try:
            del thread._bootstrap
            bootstrap()
        finally:
            life.ended = True
            scheduler.wake_all(life.joiners)
            scheduler.leave()

    thread._bootstrap = run_in_turn
    scheduler.admit(runner)
    try:
        _real_start(thread)
    except RuntimeError:
        life.ended = True
        scheduler.withdraw(runner)
        raise


def _join(self: threading.Thread, timeout: float | None = None) -> None:
    life = vars(self).get("_loopsim_life")
    if self is threading.current_thread() or (life is None and not _real_is_alive(self)):
        _real_join(self, timeout)  # for its error
    elif life is None:
        scheduler.wait_until(lambda: not _real_is_alive(self), timeout, poll=True)
    elif not life.ended:
        scheduler.wait_until(lambda: life.ended, timeout, life.joiners)


def _is_alive(self: threading.Thread) -> bool:
    life = vars(self).get("_loopsim_life")
    scheduler.read()  # so that a loop that only watches a thread lets it run
    return _real_is_alive(self) if life is None else not life.ended


def replacements() -> list[tuple[Any, str, Any]]:
    return [
        # A thread may wait in the middle of an import, while another wants the same module.
        (_bootstrap, "_thread", SimpleNamespace(**vars(_thread) | {"allocate_lock": Lock})),
        (threading, "Lock", Lock),
        (threading, "_allocate_lock", Lock),
        (threading, "_CRLock", None),  # RLock then falls back to its Python form, built on Lock
        (queue, "SimpleQueue", SimpleQueue),
        (threading.Thread, "start", _start),
        (threading.Thread, "join", _join),
        (threading.Thread, "is_alive", _is_alive),
    ]
