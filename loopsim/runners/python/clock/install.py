"""Puts the whole process on virtual time."""

from __future__ import annotations

import _thread
import asyncio
import os
import signal
import sys
import time
from datetime import UTC, datetime
from types import ModuleType, SimpleNamespace
from typing import Any

from loopsim.runners.python.clock import descriptors, real, threads
from loopsim.runners.python.clock.scheduler import NANOSECONDS, scheduler
from loopsim.runners.python.import_hooks import after_import

EPOCH = datetime(2027, 1, 4, 9, tzinfo=UTC)  # every run starts here, so that runs repeat
_UPTIME_NS = 10_000 * NANOSECONDS  # code that takes 0 for "never" must not meet it as a time
_KEEP_REAL = (real.__name__, "subprocess", "_thread", "_queue", "_signal", "posix", "nt")


def install_clock(starts_at: float | None = None) -> None:
    _start_calendar(EPOCH.timestamp() if starts_at is None else starts_at)
    replaced: dict[int, tuple[Any, Any]] = {}  # the original is kept alive, so its id stays its own
    for owner, name, virtual in (
        *_times(),
        *_signals(),
        *threads.replacements(),
        *descriptors.replacements(),
    ):
        original = vars(owner).get(name)
        if isinstance(owner, ModuleType) and callable(virtual) and not name.startswith("_"):
            replaced[id(original)] = original, virtual
        setattr(owner, name, virtual)
    _rebind_imported_names(replaced)
    after_import("uvloop", _use_asyncio_loop)


def _start_calendar(start: float) -> None:
    # time-machine imports pytest if it can, which is slow and makes frameworks act as if tested.
    hidden = "pytest" not in sys.modules
    if hidden:
        sys.modules["pytest"] = None  # type: ignore[assignment]
    try:
        import time_machine
    finally:
        if hidden:
            del sys.modules["pytest"]
    traveller: Any = time_machine.travel(start, tick=False).start()
    start_ns = round(start * NANOSECONDS)
    traveller.time_ns = lambda: start_ns + scheduler.read()


def _monotonic_ns() -> int:
    return _UPTIME_NS + scheduler.read()


def _monotonic() -> float:
    return (_UPTIME_NS + scheduler.read()) / NANOSECONDS


def _sleep(seconds: float) -> None:
    if seconds < 0:
        raise ValueError("sleep length must be non-negative")
    scheduler.sleep(seconds)


def _clock_info(name: Any) -> Any:
    # asyncio spins where its clock's resolution is finer than a float can hold.
    return SimpleNamespace(**vars(real.get_clock_info(name)) | {"resolution": 1e-6})


def _times() -> list[tuple[Any, str, Any]]:
    virtual: dict[str, Any] = {
        "sleep": _sleep,
        "monotonic": _monotonic,
        "monotonic_ns": _monotonic_ns,
        "perf_counter": _monotonic,
        "perf_counter_ns": _monotonic_ns,
        "get_clock_info": _clock_info,
    }
    # Like the built-ins, these must not turn into methods when a class stores them.
    return [(time, name, staticmethod(function)) for name, function in virtual.items()]


class _Alarm:
    def __init__(self) -> None:
        self._deadline: int | None = None
        self._interval = 0.0

    def set(self, seconds: float, interval: float = 0.0) -> tuple[float, float]:
        left = 0.0 if self._deadline is None else (self._deadline - scheduler.now_ns) / NANOSECONDS
        before = (left, self._interval)
        self._deadline, self._interval = None, interval
        if seconds > 0:
            self._deadline = scheduler.deadline_after(seconds)
            scheduler.call_at(self._deadline, self._ring)
        return before

    def _ring(self) -> None:
        if self._deadline == scheduler.now_ns:  # otherwise it has been cancelled or set again
            self.set(self._interval, self._interval)
            scheduler.signal_main(signal.SIGALRM)


def _signals() -> list[tuple[Any, str, Any]]:
    def kill(pid: int, signum: int) -> None:
        if pid == os.getpid() and signum:
            scheduler.signal_main(signum)
        else:
            real.kill(pid, signum)

    found: list[tuple[Any, str, Any]] = [
        (os, "kill", kill),
        (_thread, "interrupt_main", lambda signum=signal.SIGINT: scheduler.signal_main(signum)),
    ]
    if hasattr(signal, "alarm"):
        alarm = _Alarm()

        def setitimer(which: int, seconds: float, interval: float = 0.0) -> Any:
            if which == signal.ITIMER_REAL:
                return alarm.set(seconds, interval)
            return real.setitimer(which, seconds, interval)

        found += [
            (signal, "alarm", lambda seconds: round(alarm.set(seconds)[0])),
            (signal, "setitimer", setitimer),
        ]
    return found


def _rebind_imported_names(replaced: dict[int, tuple[Any, Any]]) -> None:
    """Reach modules that have already run `from time import sleep` and the like."""
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and name not in _KEEP_REAL:
            names = vars(module)
            names.update({key: replaced[id(v)][1] for key, v in names.items() if id(v) in replaced})


def _use_asyncio_loop(uvloop: Any) -> None:
    """uvloop waits in C, where no clock can follow it."""
    uvloop.new_event_loop = uvloop.Loop = asyncio.SelectorEventLoop
    uvloop.EventLoopPolicy = asyncio.DefaultEventLoopPolicy
    uvloop.install = lambda: None
    uvloop.run = lambda main, *, loop_factory=None, **options: asyncio.run(main, **options)
