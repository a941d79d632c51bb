"""Runs threads one at a time, and moves virtual time when all of them are waiting.

The rules:
- One thread holds the baton. It gives it up only by parking in a wait or by ending.
- Whoever wakes a thread puts it in the ready queue, which is first in, first out.
- With nobody ready, parked selectors are polled. Only then does time jump to the next deadline.
- A thread that blocks or spins where we cannot see it is detached by the watchdog. It runs on
  without the baton and holds time still, until it parks again or is abandoned.
"""

from __future__ import annotations

import heapq
import itertools
import math
import os
import signal
from collections import deque
from collections.abc import Callable
from typing import Literal, NoReturn

from loopsim.runners.python.clock import real

NANOSECONDS = 1_000_000_000
FOREVER = 1e9  # a hang is a deadline beyond any horizon, which tells it from a deadlock
_FREE_READS = 20_000  # clock reads in a row, with no wait, before they start to move time
_READS_PER_DOUBLING = 3_000
_REAL_IO_SECONDS = 10.0
_DEADLOCK_GRACE_SECONDS = 0.2  # native threads that we do not schedule get this long to answer
_POLL_SECONDS = 0.0005

Standstill = Literal["time", "deadlock"]


class Runner:
    """A thread, as the scheduler sees it."""

    __slots__ = ("gate", "managed", "signals", "wait")

    def __init__(self, *, managed: bool = True) -> None:
        self.gate = real.allocate_lock()
        self.gate.acquire()
        self.managed = managed  # threads that C code started never take the baton
        self.wait: Wait | None = None
        self.signals: list[int] = []


class Wait:
    __slots__ = ("parked", "poll", "runner", "woken")

    def __init__(self, runner: Runner, poll: Callable[[], object] | None) -> None:
        self.runner = runner
        self.poll = poll
        self.parked = self.woken = False


def _no_horizon(_: Standstill) -> NoReturn:
    raise RuntimeError("every thread is waiting, and nothing will wake them")


class Scheduler:
    def __init__(self) -> None:
        self.now_ns = 0
        self.horizon_ns: float = math.inf
        self.jumps_left: float = math.inf
        self.on_standstill: Callable[[Standstill], None] = _no_horizon
        self.before_park: Callable[[], None] | None = None
        self.switches = 0  # parks so far, by which the watchdog sees that threads still move
        self.detached: set[Runner] = set()
        self.abandoned: set[Runner] = set()
        self.main = Runner()
        self.running: Runner | None = self.main
        self._runners = {real.get_ident(): self.main}
        self._mutex = real.RLock()  # re-entrant, because a finalizer can run at any moment
        self._ready: deque[Runner] = deque()
        self._timers: list[tuple[int, int, Wait | Callable[[], None]]] = []
        self._pollers: list[Wait] = []
        self._order = itertools.count()
        self._dispatching = False
        self._reads = 0
        self._real_io_until = 0.0
        self._awaits_real_answer = False

    # Waiting

    def read(self) -> int:
        """The time in nanoseconds. A loop that only watches the clock sees it speed up."""
        self._reads += 1
        if self._reads > _FREE_READS and not self._dispatching and self._me().managed:
            reads = self._reads
            doublings = min((reads - _FREE_READS) // _READS_PER_DOUBLING, 30)
            self.sleep(1e-6 * 2**doublings)
            self._reads = reads
        return self.now_ns

    def sleep(self, seconds: float) -> None:
        self.wait_until(bool, seconds)

    def wait_until(
        self,
        condition: Callable[[], object],
        timeout: float | None,
        waiters: list[Wait] | None = None,
        *,
        poll: bool = False,
    ) -> bool:
        """Park until `condition` holds. It is checked when `waiters` are woken, or by polling."""
        if timeout is not None and timeout <= 0:
            self.read()
            return bool(condition())
        if self.before_park:
            self.before_park()
        me = self._me()
        deadline = None if timeout is None else self.deadline_after(timeout)
        while True:
            wait = Wait(me, condition if poll else None)
            if waiters is not None:
                waiters.append(wait)
            try:
                if condition():
                    return True
                if deadline is not None and self.now_ns >= deadline:
                    return False
                self._park(wait, deadline)
            finally:
                if waiters is not None and wait in waiters:
                    waiters.remove(wait)

    def deadline_after(self, seconds: float) -> int:
        return self.now_ns + math.ceil(min(seconds, FOREVER) * NANOSECONDS)

    def wake_all(self, waiters: list[Wait]) -> None:
        with self._mutex:
            for wait in waiters[:]:
                self._wake(wait)
            self._dispatch()

    def call_at(self, deadline: int, action: Callable[[], None]) -> None:
        with self._mutex:
            heapq.heappush(self._timers, (deadline, next(self._order), action))

    def signal_main(self, signum: int) -> None:
        """Deliver a signal to the main thread, in its turn."""
        with self._mutex:
            if self.main.wait is None:
                real.kill(os.getpid(), signum)
            else:
                self.main.signals.append(signum)
                self._wake(self.main.wait)
                self._dispatch()

    # Threads

    def admit(self, runner: Runner) -> None:
        with self._mutex:
            self._ready.append(runner)
            self._dispatch()

    def withdraw(self, runner: Runner) -> None:
        with self._mutex:
            self._ready.remove(runner)

    def enter(self, runner: Runner) -> None:
        self._runners[real.get_ident()] = runner
        runner.gate.acquire()

    def leave(self) -> None:
        with self._mutex:
            self._give_up_baton(self._runners.pop(real.get_ident()))

    def detach_running(self, switches: int) -> None:
        with self._mutex:
            if self.running is not None and self.switches == switches:
                self.detached.add(self.running)
                self.running = None
                self._dispatch()

    def abandon_detached(self) -> None:
        with self._mutex:
            self.abandoned |= self.detached
            self.detached.clear()
            self._dispatch()

    def nudge(self) -> None:
        with self._mutex:
            self._dispatch()

    @property
    def others_wait(self) -> bool:
        return bool(self._ready or self._pollers)

    # Real input and output

    def expect_real_answer(self) -> None:
        """Something was sent for real. Time must not jump past its answer."""
        self._real_io_until = real.monotonic() + _REAL_IO_SECONDS
        self._awaits_real_answer = True

    def saw_real_answer(self) -> None:
        self._awaits_real_answer = False

    def note_progress(self) -> None:
        """The loop has reached a fake, so it is neither spinning nor reading a real answer."""
        self._reads = 0
        if not self._awaits_real_answer:
            self._real_io_until = 0.0

    # The machinery

    def _me(self) -> Runner:
        ident = real.get_ident()
        return self._runners.get(ident) or self._runners.setdefault(ident, Runner(managed=False))

    def _park(self, wait: Wait, deadline: int | None) -> None:
        me = wait.runner
        with self._mutex:
            if wait.woken:
                return
            wait.parked, me.wait = True, wait
            self._reads = 0
            if deadline is not None:
                heapq.heappush(self._timers, (deadline, next(self._order), wait))
            if wait.poll:
                self._pollers.append(wait)
            self._give_up_baton(me)
        try:
            me.gate.acquire()
        except BaseException:  # a real signal's handler raised; it must still wait its turn
            self.wake_all([wait])
            me.gate.acquire()
            raise
        finally:
            me.wait = None
        while me.signals:
            signal.raise_signal(me.signals.pop(0))

    def _give_up_baton(self, me: Runner) -> None:
        self.switches += 1
        if self.running is me:
            self.running = None
        else:
            self.detached.discard(me)
            self.abandoned.discard(me)
        self._dispatch()

    def _wake(self, wait: Wait) -> None:
        if wait.woken:
            return
        wait.woken = True
        if wait.parked:
            if wait.poll:
                self._pollers.remove(wait)
            if wait.runner.managed:
                self._ready.append(wait.runner)
            else:
                wait.runner.gate.release()

    def _dispatch(self) -> None:
        if self.running is not None or self._dispatching:
            return
        self._dispatching = True
        try:
            while not self._ready and not self._poll():
                if self.detached or not self._jump():
                    return
            self.running = self._ready.popleft()
            self.running.gate.release()
        finally:
            self._dispatching = False

    def _poll(self) -> bool:
        for wait in self._pollers[:]:
            try:
                ready = wait.poll and wait.poll()
            except (OSError, ValueError):
                ready = True  # its own thread will meet the same error
            if ready:
                self._wake(wait)
        return bool(self._ready)

    def _jump(self) -> bool:
        """Move to the next deadline and wake its owner. False if there is nowhere to go."""
        timers = self._timers
        while timers and isinstance(timers[0][2], Wait) and timers[0][2].woken:
            heapq.heappop(timers)
        if self._linger((timers[0][0] - self.now_ns) / NANOSECONDS if timers else None):
            return True
        if not timers or timers[0][0] > self.horizon_ns or self.jumps_left <= 0:
            if not self.abandoned - {self.main} and self.main in self.abandoned:
                return False  # the watchdog knows better what is wrong
            self.on_standstill("time" if timers else "deadlock")
            return False
        deadline, _, target = heapq.heappop(timers)
        self.now_ns = max(self.now_ns, deadline)
        self.jumps_left -= 1
        if isinstance(target, Wait):
            self._wake(target)
        else:
            target()
        return True

    def _linger(self, next_deadline: float | None) -> bool:
        """Wait in real time for what may still come from outside. True if something did."""
        if next_deadline is None and self.jumps_left == math.inf:
            until = max(self._real_io_until, real.monotonic() + _DEADLOCK_GRACE_SECONDS)
        elif next_deadline is not None and self._real_io_until and self._pollers:
            until = min(self._real_io_until, real.monotonic() + next_deadline)
        else:
            return False
        while real.monotonic() < until:
            self._mutex.release()
            try:
                real.sleep(_POLL_SECONDS)
            finally:
                self._mutex.acquire()
            if self._ready or self._poll():
                return True
        return False


scheduler = Scheduler()
