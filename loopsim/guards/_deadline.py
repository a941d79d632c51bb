"""Two ways to get control back from blocking code: a signal, or a thread that is left behind."""

from __future__ import annotations

import contextvars
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

# Cleanup can hang too: a thread pool's `with` waits for the very tool that is stuck.
_REPEAT_SECONDS = 1.0
_SOON = 1e-3


@contextmanager
def alarm(seconds: float, ring: Callable[[], None]) -> Iterator[bool]:
    """Call `ring` in this thread after `seconds`, then every second. Yields False if it cannot.

    Signals reach only the main thread, on Unix. An earlier alarm is left alone, and a later one is
    put back afterwards.
    """
    if (
        not hasattr(signal, "setitimer")
        or threading.current_thread() is not threading.main_thread()
    ):
        yield False
        return
    outer, outer_interval = signal.setitimer(signal.ITIMER_REAL, 0)
    started = time.monotonic()
    if 0 < outer <= seconds:
        signal.setitimer(signal.ITIMER_REAL, outer, outer_interval)
        yield False
        return
    outer_handler = signal.signal(signal.SIGALRM, lambda *_: ring())
    try:
        signal.setitimer(signal.ITIMER_REAL, max(seconds, _SOON), _REPEAT_SECONDS)
        yield True
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, outer_handler)
        if outer:
            left = max(outer - (time.monotonic() - started), _SOON)
            signal.setitimer(signal.ITIMER_REAL, left, outer_interval)


def start_in_thread(work: Callable[[], T]) -> Future[T]:
    """Run `work` in a daemon thread, which unlike a pool's does not hold up the process's exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(run,), name="loopsim-guard", daemon=True).start()
    return future
