"""Watches, on real time, for what the scheduler cannot see: spinning, blocking and growing."""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
import time
from collections.abc import Callable

from loopsim.runners.python.clock import real
from loopsim.runners.python.clock.scheduler import scheduler
from loopsim.trace import AbortReason
from loopsim.world.processes import has_children

MEMORY_ALLOWANCE = 1024**3  # bytes beyond what the process held at the start
_TICK_SECONDS = 0.02
_IDLE_CPU_SECONDS = 0.0002  # a tick with less than this saw no work
_BLOCKED_TICKS = 15
_ABANDON_TICKS = 100
_ABANDON_TICKS_WITH_REAL_IO = 3_000
_STUCK_TICKS = 500  # on top of those
_SILENT_SECONDS = 15  # without a tick, after which the watchdog itself is stuck
_exit = os._exit
_TICKS_PER_SIGN_OF_LIFE = 100
_PREEMPT_CPU_SECONDS = 1.0
_LAST_CHANCE_CPU_SECONDS = 0.5
_RACING_FACTOR = 12  # a loop that does wait, but ever so briefly, is given this much longer


def peak_memory() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


class Watchdog:
    """A spin is judged by CPU time alone, so a slow or busy machine accuses nobody."""

    def __init__(
        self,
        abort: Callable[[AbortReason], None],
        progress: Callable[[], int],
        *,
        spin_seconds: float,
        real_io: bool,
        stack_file: int,
    ) -> None:
        self._abort = abort
        self._progress = progress
        self._spin_seconds = spin_seconds
        self._abandon_ticks = _ABANDON_TICKS_WITH_REAL_IO if real_io else _ABANDON_TICKS
        self._stack_file = stack_file
        self._ticks = 0
        self._parent = os.getppid()
        self._memory_cap = peak_memory() + MEMORY_ALLOWANCE
        self._cpu = self._cpu_at_switch = self._cpu_at_jump = self._cpu_at_progress = 0.0
        self._seen = (-1, -1, -1)
        self._idle_ticks = 0
        self._stop, self._stopped = real.allocate_lock(), real.allocate_lock()
        self._stop.acquire()
        self._stopped.acquire()
        if real.setitimer:
            faulthandler.enable(stack_file)
            faulthandler.register(signal.SIGPROF, stack_file, chain=True)
        self._arm_backstop(2 * spin_seconds)
        real.start_new_thread(self._watch, ())
        real.start_new_thread(self._watch_the_watchdog, ())

    def stop(self) -> None:
        self._stop.release()
        self._stopped.acquire()
        self._stopped.release()  # for the second thread, which waits for it too
        self._arm_backstop(0)

    def _arm_backstop(self, cpu_seconds: float) -> None:
        """C code that spins can starve this thread. The kernel then ends the process for it."""
        if real.setitimer:
            real.setitimer(signal.ITIMER_PROF, cpu_seconds)

    def _watch(self) -> None:
        self._cpu = time.process_time()
        while not self._stop.acquire(timeout=_TICK_SECONDS):
            self._ticks += 1
            self._arm_backstop(2 * self._spin_seconds)
            if os.getppid() != self._parent:
                self._abort("died")
            if peak_memory() > self._memory_cap:
                self._abort("memory")
            self._take_readings()
            self._check_blocking()
            self._check_spinning()
        self._stopped.release()

    def _watch_the_watchdog(self) -> None:
        """The other thread takes the scheduler's lock, and so can hang with it. This takes none."""
        silent, ticks = 0, self._ticks
        while not self._stopped.acquire(timeout=1):
            silent, ticks = silent + 1 if ticks == self._ticks else 0, self._ticks
            if silent >= _SILENT_SECONDS:
                faulthandler.dump_traceback(self._stack_file)
                os.write(self._stack_file, b"loopsim's scheduler was stuck.")
                _exit(1)
        self._stopped.release()

    def _take_readings(self) -> None:
        cpu = time.process_time() - time.thread_time()
        seen = switches, now, progress = scheduler.switches, scheduler.now_ns, self._progress()
        if progress != self._seen[2]:
            self._cpu_at_progress = self._cpu_at_jump = cpu
        if now != self._seen[1]:
            self._cpu_at_jump = cpu
        if switches != self._seen[0]:
            self._cpu_at_switch = cpu
        idle = seen == self._seen and cpu - self._cpu < _IDLE_CPU_SECONDS
        self._idle_ticks = self._idle_ticks + 1 if idle else 0
        self._cpu, self._seen = cpu, seen

    def _check_blocking(self) -> None:
        hogging = self._cpu - self._cpu_at_switch > _PREEMPT_CPU_SECONDS and scheduler.others_wait
        if self._idle_ticks >= _BLOCKED_TICKS or hogging:
            scheduler.detach_running(self._seen[0])
        if self._idle_ticks == _ABANDON_TICKS and sys.platform == "linux" and has_children():
            self._abandon_ticks = _ABANDON_TICKS_WITH_REAL_IO
        if self._idle_ticks >= self._abandon_ticks:
            scheduler.abandon_detached()
        if self._idle_ticks >= self._abandon_ticks + _STUCK_TICKS:
            self._abort("blocked")
        scheduler.nudge()

    def _check_spinning(self) -> None:
        spun = self._cpu - self._cpu_at_jump
        if spun > self._spin_seconds:
            # In real life its own timers would go off meanwhile, so they get their chance.
            scheduler.detach_running(self._seen[0])
            scheduler.abandon_detached()
        if spun > self._spin_seconds + _LAST_CHANCE_CPU_SECONDS and (
            scheduler.now_ns == self._seen[1]
        ):
            self._abort("spin")
        if self._cpu - self._cpu_at_progress > self._spin_seconds * _RACING_FACTOR:
            self._abort("spin")
