"""Two ways to get control back from blocking code: a signal, or a thread that is left behind."""

from __future__ import annotations

import contextvars
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

TICK_SECONDS = 0.1
_IDLE_SECONDS = 1.0
# A process has one SIGALRM timer, which its other users would reset, so we leave that to them.
_SIGNAL = signal.SIGRTMIN + 7 if hasattr(signal, "SIGRTMIN") else getattr(signal, "SIGVTALRM", 0)

in_helper: contextvars.ContextVar[bool] = contextvars.ContextVar("loopsim_helper", default=False)

Ring = Callable[[int, FrameType | None], None]


class Alarms:
    """Calls each `ring` in the main thread when its time is up, and at every tick after that."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._due_at: dict[Ring, float] = {}
        self._ticks: dict[Ring, int] = {}
        self._watching = False

    def set(self, ring: Ring, seconds: float) -> bool:
        """False where no signal can reach this thread."""
        if not _SIGNAL or threading.current_thread() is not threading.main_thread():
            return False
        with self._changed:
            self._due_at[ring] = time.monotonic() + seconds
            self._ticks.pop(ring, None)
            if not self._watching:
                self._watching = True
                signal.signal(_SIGNAL, self._ring)
                threading.Thread(target=self._watch, name="loopsim-alarm", daemon=True).start()
            self._changed.notify()
        return True

    def cancel(self, ring: Ring) -> None:
        with self._changed:
            self._due_at.pop(ring, None)
            self._ticks.pop(ring, None)
            if not self._due_at:
                self._changed.notify()

    def _watch(self) -> None:
        with self._changed:
            while self._changed.wait_for(lambda: self._due_at, _IDLE_SECONDS):
                ring = min(self._due_at, key=self._due_at.__getitem__)
                # The wait decides and the clock does not, since a test may have frozen that.
                seconds = min(self._due_at[ring] - time.monotonic(), threading.TIMEOUT_MAX)
                if not self._changed.wait(seconds) and ring in self._due_at:
                    self._due_at[ring] = time.monotonic() + TICK_SECONDS
                    self._ticks[ring] = self._ticks.get(ring, -1) + 1
                    os.kill(os.getpid(), _SIGNAL)
            self._watching = False

    def _ring(self, _: int, frame: FrameType | None) -> None:
        for ring, tick in list(self._ticks.items()):
            ring(tick, frame)


alarms = Alarms()
if hasattr(os, "register_at_fork"):  # the watching thread is not in the child
    os.register_at_fork(after_in_child=lambda: Alarms.__init__(alarms))


class Helpers:
    """One run's daemon threads, which unlike a pool's do not hold up the process's exit.

    No other run uses them, so nothing thread-local passes from one tenant to the next.
    """

    def __init__(self) -> None:
        self._idle: list[queue.SimpleQueue[Any]] = []

    @property
    def here(self) -> bool:
        return getattr(threading.current_thread(), "helps", None) is self

    def start(self, work: Callable[[], Any], report: Callable[[tuple[Any, Any]], object]) -> None:
        """`report` gets the result and the exception, one of which is None."""
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            threading.Thread(
                target=self._serve, args=(inbox,), name="loopsim-guard", daemon=True
            ).start()
        context = contextvars.copy_context()
        context.run(in_helper.set, True)
        inbox.put((context, work, report))

    def _serve(self, inbox: queue.SimpleQueue[Any]) -> None:
        vars(threading.current_thread())["helps"] = self
        while True:
            try:
                context, work, report = inbox.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                with suppress(ValueError):  # otherwise it was taken just now
                    return self._idle.remove(inbox)
                continue
            outcome: tuple[Any, BaseException | None]
            try:
                outcome = context.run(work), None
            except BaseException as error:
                outcome = None, error
            self._idle.append(inbox)
            report(outcome)
