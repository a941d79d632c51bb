"""The stretch of code that a budget covers: who is inside it, and how its deadline reaches them.

A scope is open from the start of a `with` statement or a decorated call to its end. Tasks and
threads that copy the context are inside it for that long, and no longer. A generator's scope stays
open across a `yield`, but is suspended, so that the consumer is outside.
"""

from __future__ import annotations

import asyncio
import inspect
import math
import threading
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, Any

from loopsim.guards._deadline import TICK_SECONDS, alarms, in_helper
from loopsim.guards._frames import awaited, cleaning_up, in_finally, stack
from loopsim.guards._stop import Halt, Stopped

if TYPE_CHECKING:
    from loopsim.guards._budget import Budget

_TICKS_BETWEEN_INTERRUPTS = round(1 / TICK_SECONDS)
_TICKS_FOR_CLEANUP = round(60 / TICK_SECONDS)  # cleanup that takes longer has hung too
_MOST_TOLD = 1000

_scopes: ContextVar[tuple[Scope, ...]] = ContextVar("loopsim_budget_scopes", default=())


def open_scopes() -> list[Scope]:
    """Outermost first. A thread that we left behind at a stop stays bound by that stop."""
    return [s for s in _scopes.get() if not s.closed or (s.stopped and in_helper.get())]


def current_budget() -> Budget | None:
    """The budget of the innermost `with` statement or `@budgeted` call around this code."""
    scopes = open_scopes()
    return scopes[-1].budget if scopes else None


def carried(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, inside the scopes that are open now, in whichever thread it is called."""
    scopes = tuple(open_scopes())

    def inside(*args: Any, **kwargs: Any) -> Any:
        token = _scopes.set(scopes)
        try:
            return function(*args, **kwargs)
        finally:
            _scopes.reset(token)

    return inside


def _task() -> asyncio.Task[object] | None:
    return asyncio.current_task() if asyncio._get_running_loop() else None


def _running() -> object:
    return _task() or threading.current_thread()


def unwind(budget: Budget, stopped: Stopped, *, passing_on: bool) -> BaseException:
    """What to raise for a stop. Only a `Halt` gets past `except Exception: retry`.

    Nothing is sure to turn a `Halt` in another task or thread back into `Stopped`, so each of those
    gets one only once it has swallowed the stop and tried again.
    """
    me = _running()
    for scope in reversed(open_scopes()):
        if scope.budget is budget:
            swallowed = not passing_on and (me in scope.told or len(scope.told) > _MOST_TOLD)
            if me is scope.owner or swallowed:
                return Halt(str(stopped))
            scope.told.add(me)
            break
    return stopped


def interruptible(budget: Budget) -> bool:
    """Whether the deadline will break into blocking code that runs here."""
    return any(s.alarmed and s.budget is budget and s.owner is _running() for s in _scopes.get())


class Scope:
    """Used as a context manager for each stretch that runs without a `yield`."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.closed = self.stopped = self.alarmed = self.will_resume = False
        self.owner: object = None
        self.told: set[object] = set()  # other tasks and threads that were given the stop
        self._task: asyncio.Task[object] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._expiring = budget
        self._expired = False
        self._other_cancellations: int | None = None  # set once we have cancelled the task
        self._next_tick = 0
        self._entered_at: dict[FrameType, int] = {}

    def __enter__(self) -> None:
        self._task = _task()
        self.owner = _running()
        _scopes.set((*open_scopes(), self))
        self._entered_at = {frame: frame.f_lineno for frame in stack(inspect.currentframe())}
        self._set_timers()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        """Raises the stop, if there was one, however a framework wrapped or swallowed it."""
        if self.alarmed:
            alarms.cancel(self._ring)
        if self._timer:
            self._timer.cancel()
        self.alarmed, self._timer, self._entered_at = False, None, {}
        _scopes.set(tuple(scope for scope in _scopes.get() if scope is not self))
        ours = False
        if self._task and self._other_cancellations is not None:
            ours = self._task.uncancel() <= self._other_cancellations
        self.owner = self._task = self._other_cancellations = None
        if self._expired:
            self._expiring._record_time_up()
        if self.budget._ending and not self.will_resume:
            self.budget._record_stop(*self.budget._ending)
        leaving = isinstance(error, KeyboardInterrupt | SystemExit | GeneratorExit)
        if not leaving and (ours or not isinstance(error, asyncio.CancelledError)):
            self.budget._raise_any_stop(error)
        if isinstance(error, Exception) and not hasattr(error, "partial"):
            vars(error)["partial"] = self.budget.partial  # a decorator's caller has no budget

    def close(self) -> None:
        self.stopped = any(budget._stop for budget in self.budget._chain)
        self.closed = True
        self.told.clear()

    def _set_timers(self) -> None:
        self._expiring = self.budget._first_to_expire()
        if (left := self._expiring._enforced_seconds_left()) == math.inf:
            return
        if self._task:
            self._timer = self._task.get_loop().call_later(left, self._cancel, 0)
            left += TICK_SECONDS  # the alarm is only for a task that blocks its event loop
        self.alarmed = alarms.set(self._ring, left) or self.alarmed

    def _still_due(self) -> bool:
        """Not if the deadline was that of a request which this work has since outlived."""
        if self._expiring in self.budget._chain:
            self._expired = True
        else:
            alarms.cancel(self._ring)
            self._set_timers()
        return self._expired

    def _cancel(self, tick: int) -> None:
        if not (task := self._task) or not self._still_due():
            return
        frames = awaited(task.get_coro())
        if tick < _TICKS_FOR_CLEANUP and any(in_finally(f, self._entered_at) for f in frames):
            self._timer = task.get_loop().call_later(TICK_SECONDS, self._cancel, tick + 1)
        else:
            self._other_cancellations = task.cancelling()
            task.cancel()

    def _ring(self, tick: int, frame: FrameType | None) -> None:
        if tick < self._next_tick or (self._task and self._task is not _task()):
            return
        if tick < _TICKS_FOR_CLEANUP and cleaning_up(frame, self._entered_at):
            return
        if self._still_due():
            self._next_tick = tick + _TICKS_BETWEEN_INTERRUPTS
            raise Halt("the deadline has passed")
