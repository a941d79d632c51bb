"""One budget for a whole run: iterations, tokens, time and progress."""

from __future__ import annotations

import asyncio
import inspect
import logging
import math
import threading
import time
import traceback
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn, ParamSpec, Self, TypeVar

from loopsim.guards._deadline import alarm, start_in_thread
from loopsim.guards._progress import ProgressDetector, Stall
from loopsim.guards._stop import Halt, Reason, Spent, Stopped, require_positive
from loopsim.guards._telemetry import emit

P = ParamSpec("P")
T = TypeVar("T")

_KEPT_ITEMS = 256
_LEAST_TASK_BUDGET = 20_000
_END: Any = object()


@dataclass(slots=True)
class _Scope:
    """One `with` statement. A budget can be in several at once, in different threads or tasks."""

    budget: Budget
    cleanup: ExitStack = field(default_factory=ExitStack)
    alarmed_thread: int | None = None
    timeout: asyncio.Timeout | None = None


_scopes: ContextVar[tuple[_Scope, ...]] = ContextVar("loopsim_budget_scopes", default=())


def current_budget() -> Budget | None:
    """The budget of the innermost `with` statement around this code."""
    scopes = _scopes.get()
    return scopes[-1].budget if scopes else None


def _check_advisory(advisory: int | None, tokens: int | None) -> None:
    require_positive(whole=True, advisory_tokens=advisory)
    if advisory is not None and advisory < _LEAST_TASK_BUDGET:
        raise ValueError(f"advisory_tokens must be at least {_LEAST_TASK_BUDGET}, not {advisory}")
    if advisory is not None and tokens is not None and advisory > tokens:
        raise ValueError(f"advisory_tokens={advisory} promises more than tokens={tokens} allows")


class Budget:
    """The limits of one run. `None` turns a limit off.

    Inside `with budget:` a stop unwinds like a cancellation, past `except Exception`, and leaves
    the `with` statement as `Stopped`. A budget that has stopped stays stopped. One that is made
    inside another's `with` statement is a sub-budget: what it spends counts against both.
    """

    def __init__(
        self,
        *,
        iterations: int | None = 50,
        tool_calls: int | None = 200,
        tokens: int | None = 500_000,
        seconds: float | None = 1800,
        progress: ProgressDetector | bool = True,
        advisory_tokens: int | None = None,
    ) -> None:
        require_positive(whole=True, iterations=iterations, tool_calls=tool_calls, tokens=tokens)
        require_positive(seconds=seconds)
        if not isinstance(progress, ProgressDetector | bool):
            raise TypeError(f"progress must be True, False or a ProgressDetector, not {progress!r}")
        if tokens is not None and iterations is not None and tokens < iterations:
            raise ValueError(f"tokens={tokens} cannot pay for iterations={iterations}")
        _check_advisory(advisory_tokens, tokens)
        self.advisory_tokens = advisory_tokens
        self.max_iterations = iterations
        self.max_tool_calls = tool_calls
        self.max_tokens = tokens
        self.max_seconds = seconds
        self._detector = ProgressDetector() if progress is True else progress or None
        parent = current_budget()
        self._chain: tuple[Budget, ...] = (*parent._chain, self) if parent else (self,)
        # Reentrant, because the alarm can ring while its own thread holds the lock.
        self._lock: threading.RLock = parent._lock if parent else threading.RLock()
        self._iterations = self._tool_calls = self._tokens = 0
        self._started: float | None = None
        self._stall: Stall | None = None
        self._work: deque[Any] = deque(maxlen=_KEPT_ITEMS)
        self._stop: tuple[Reason, str] | None = None

    # What the run has used

    @property
    def spent(self) -> Spent:
        score = self._detector.score if self._detector else 1.0
        return Spent(self._iterations, self._tool_calls, self._tokens, self._elapsed(), score)

    @property
    def partial(self) -> list[Any]:
        """The latest tool results and texts, oldest first."""
        with self._lock:
            return list(self._work)

    @property
    def seconds_left(self) -> float:
        return min(budget._own_seconds_left() for budget in self._chain)

    # Before the spend

    def step(self, input_tokens: int = 0) -> None:
        """Call before every model request, retries included, with an estimate of its input."""
        with self._lock:
            self.check()
            for budget in self._chain:
                calls = budget.max_iterations
                if calls is not None and budget._iterations >= calls:
                    budget.stop(Reason.ITERATIONS, f"reached the limit of {calls} model calls")
            self.check_tokens(max(input_tokens, 1))
            for budget in self._chain:
                budget._iterations += 1
                budget._tokens += input_tokens
        emit("step", logging.INFO, lambda: self.spent)

    def allow_tools(self, count: int = 1) -> None:
        """Call before running a reply's tool calls. They are allowed all together or not at all."""
        with self._lock:
            self.check()
            for budget in self._chain:
                limit = budget.max_tool_calls
                if limit is not None and budget._tool_calls + count > limit:
                    detail = f"{count} more would pass the limit of {limit} tool calls"
                    budget.stop(Reason.ITERATIONS, detail)
            for budget in self._chain:
                budget._tool_calls += count

    def check_tokens(self, more: int = 1) -> None:
        """Stop unless this many more tokens fit."""
        for budget in self._chain:
            limit = budget.max_tokens
            if limit is not None and budget._tokens + more > limit:
                budget.stop(Reason.TOKENS, f"going on would pass the limit of {limit:,} tokens")

    def check(self) -> None:
        """Stop if the run has already stopped, stalled or run out of time."""
        for budget in self._chain:
            if budget._stop:
                budget.stop(*budget._stop)
            if budget._stall:
                budget.stop(Reason.PROGRESS, budget._stall.reason)
            if budget._own_seconds_left() <= 0:
                budget._time_up()

    # After the spend. These never stop the run, so a last answer is not lost to them.

    def charge(self, tokens: int) -> None:
        """Add tokens to those that `step` counted."""
        with self._lock:
            for budget in self._chain:
                budget._tokens += tokens

    def keep(self, work: object) -> None:
        """Add to the partial output."""
        if work is not None and work != "":
            with self._lock:
                for budget in self._chain:
                    budget._work.append(work)

    def observe(
        self,
        tool: str | None = None,
        args: object = None,
        result: object = None,
        text: str | None = None,
        *,
        same_reply: bool = False,
    ) -> None:
        """Keep a tool's result or a message, and show it to the progress detector."""
        with self._lock:
            self.keep(text)
            if tool is not None:
                self.keep(result)
            if self._detector:
                self._stall = self._detector.observe(
                    tool, args, result, text, same_reply=same_reply
                )

    # Waiting, no later than the deadline

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a blocking function. Where no signal can interrupt it, it runs in a thread."""
        self.check()
        left = self.seconds_left
        if left == math.inf or self._alarmed():
            return function(*args, **kwargs)
        future = start_in_thread(partial(function, *args, **kwargs))
        if not wait([future], timeout=left).done:
            self._first_to_expire()._time_up()
        return future.result()

    async def acall(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Await a coroutine function, or run a blocking one in a thread."""
        self.check()
        left = self.seconds_left
        work = partial(function, *args, **kwargs)
        try:
            async with asyncio.timeout(None if left == math.inf else left) as timeout:
                if inspect.iscoroutinefunction(function):
                    return await work()
                result = await asyncio.wrap_future(start_in_thread(work))
                return await result if inspect.isawaitable(result) else result
        except TimeoutError:
            if not timeout.expired():
                raise
        self._first_to_expire()._time_up()

    def stream(self, items: Iterable[T]) -> Iterator[T]:
        """Iterate over something that may stall or never end."""
        iterator = iter(items)
        while (item := self.call(next, iterator, _END)) is not _END:
            yield item

    async def astream(self, items: AsyncIterable[T]) -> AsyncIterator[T]:
        iterator = aiter(items)

        async def advance() -> Any:
            return await anext(iterator, _END)

        while (item := await self.acall(advance)) is not _END:
            yield item

    # Stopping

    def stop(self, reason: Reason, detail: str) -> NoReturn:
        """End the run. The first reason given is the one that is reported."""
        stopped = self._record_stop(reason, detail)
        if any(scope.budget is self for scope in _scopes.get()):
            raise Halt(str(stopped))
        raise stopped

    def _record_stop(self, reason: Reason, detail: str) -> Stopped:
        with self._lock:
            first = self._stop is None
            self._stop = self._stop or (reason, detail)
        if first:
            emit("stop", logging.WARNING, lambda: self.spent, reason=reason.value, detail=detail)
        return Stopped(*self._stop, self.spent, self.partial)

    def _time_up(self) -> NoReturn:
        self.stop(Reason.TIME, self._deadline_detail())

    def _deadline_detail(self) -> str:
        return f"reached the deadline of {self.max_seconds:g} s"

    def _elapsed(self) -> float:
        return 0.0 if self._started is None else time.monotonic() - self._started

    def _own_seconds_left(self) -> float:
        if self._started is None:
            self._started = time.monotonic()
        return math.inf if self.max_seconds is None else self.max_seconds - self._elapsed()

    def _first_to_expire(self) -> Budget:
        return min(self._chain, key=Budget._own_seconds_left)

    def _alarmed(self) -> bool:
        thread = threading.get_ident()
        return any(s.budget is self and s.alarmed_thread == thread for s in _scopes.get())

    # The `with` statement

    def _open(self) -> _Scope:
        scope = _Scope(self)
        scope.cleanup.callback(_scopes.reset, _scopes.set((*_scopes.get(), scope)))
        return scope

    def _close(self, scope: _Scope, error: BaseException | None) -> None:
        scope.cleanup.close()
        scope.alarmed_thread = None
        if isinstance(error, KeyboardInterrupt | SystemExit | GeneratorExit):
            return
        # A framework may have wrapped or swallowed the stop, so the budget's own record decides.
        for budget in self._chain:
            if budget._stop and not isinstance(error, asyncio.CancelledError):
                try:
                    budget.stop(*budget._stop)
                except Stopped as stopped:
                    raise stopped from error

    def __enter__(self) -> Self:
        left = self.seconds_left
        scope = self._open()
        # An exception from a signal would land in whichever task an event loop is running.
        if left < math.inf and asyncio._get_running_loop() is None:
            expiring = self._first_to_expire()

            def ring() -> None:
                if not _in_with_machinery():
                    expiring._record_stop(Reason.TIME, expiring._deadline_detail())
                    raise Halt

            if scope.cleanup.enter_context(alarm(left, ring)):
                scope.alarmed_thread = threading.get_ident()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._close(_scopes.get()[-1], error)

    async def __aenter__(self) -> Self:
        left = self.seconds_left
        scope = self._open()
        scope.timeout = await asyncio.timeout(None if left == math.inf else left).__aenter__()
        return self

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        scope = _scopes.get()[-1]
        assert scope.timeout is not None
        try:
            await scope.timeout.__aexit__(kind, error, trace)
        except TimeoutError as timed_out:
            error = timed_out
        if scope.timeout.expired():
            expiring = self._first_to_expire()
            expiring._record_stop(Reason.TIME, expiring._deadline_detail())
        self._close(scope, error)


def _in_with_machinery() -> bool:
    """An alarm that rang here would escape the `with` statement and leave the timer running."""
    machinery = (Budget.__enter__.__code__, Budget.__exit__.__code__)
    return any(f.f_code in machinery for f, _ in traceback.walk_stack(inspect.currentframe()))
