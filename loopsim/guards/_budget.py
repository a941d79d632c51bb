"""One budget for a whole run: calls, tokens, dollars, time and progress."""

from __future__ import annotations

import asyncio
import inspect
import logging
import math
import queue
import threading
import time
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import Any, NoReturn, ParamSpec, Self, TypeVar

from loopsim.guards import _landing
from loopsim.guards._allowance import Allowance
from loopsim.guards._bill import Bill
from loopsim.guards._deadline import Helpers
from loopsim.guards._frames import yields_inside
from loopsim.guards._landing import ROUNDS_KEPT_BACK, Gauge
from loopsim.guards._progress import ProgressDetector, Stall
from loopsim.guards._scope import Scope, interruptible, open_scopes, unwind
from loopsim.guards._stop import Piece, Reason, Spent, Stopped, require_positive
from loopsim.guards._telemetry import emit
from loopsim.messages import Usage

P = ParamSpec("P")
T = TypeVar("T")

_KEPT_ITEMS = 256
_USUAL_TOKENS = 500_000
_LEAST_TASK_BUDGET = 20_000
_UNSET: Any = object()


def _check_advisory(advisory: int | None, tokens: int | None) -> None:
    require_positive(whole=True, advisory_tokens=advisory)
    if advisory is not None and advisory < _LEAST_TASK_BUDGET:
        raise ValueError(f"advisory_tokens must be at least {_LEAST_TASK_BUDGET}, not {advisory}")
    if advisory is not None and tokens is not None and advisory > tokens:
        raise ValueError(f"advisory_tokens={advisory} promises more than tokens={tokens} allows")


class Budget:
    """The limits of one run. `None` turns a limit off. `tokens` is 500,000 unless `dollars` is set.

    Inside `with budget:` a stop unwinds like a cancellation, past `except Exception`, and leaves
    the `with` statement as `Stopped`. A budget that has stopped stays stopped. One that is made
    inside another's `with` statement is a sub-budget: what it spends counts against both.
    """

    def __init__(
        self,
        *,
        iterations: int | None = 50,
        tool_calls: int | None = 200,
        tokens: int | None = _UNSET,
        dollars: float | None = None,
        seconds: float | None = 1800,
        progress: ProgressDetector | bool = True,
        advisory_tokens: int | None = None,
        allowance: Allowance | Iterable[Allowance] = (),
        soft_landing: bool = False,
        enforce: bool = True,
        labels: Mapping[str, str | float] | None = None,
    ) -> None:
        if tokens is _UNSET:
            tokens = _USUAL_TOKENS if dollars is None else None
        require_positive(whole=True, iterations=iterations, tool_calls=tool_calls, tokens=tokens)
        require_positive(seconds=seconds, dollars=dollars)
        if not isinstance(progress, ProgressDetector | bool):
            raise TypeError(f"progress must be True, False or a ProgressDetector, not {progress!r}")
        if not isinstance(enforce, bool):  # "false" from the environment would be true
            raise TypeError(f"enforce must be True or False, not {enforce!r}")
        if tokens is not None and iterations is not None and tokens < iterations:
            raise ValueError(f"tokens={tokens} cannot pay for iterations={iterations}")
        _check_advisory(advisory_tokens, tokens)
        self.advisory_tokens = advisory_tokens
        self.max_iterations = iterations
        self.max_tool_calls = tool_calls
        self.max_tokens = tokens
        self.max_dollars = dollars
        self.max_seconds = seconds
        self.enforce = enforce
        self.would_stop: Stopped | None = None
        self._soft = soft_landing and enforce
        self._allowances = [allowance] if isinstance(allowance, Allowance) else list(allowance)
        self._detector = ProgressDetector() if progress is True else progress or None
        self._made_in = open_scopes()[::-1]
        parent = self._made_in[0].budget if self._made_in else None
        self.labels: dict[str, Any] = {**(parent.labels if parent else {}), **(labels or {})}
        # Reentrant, because the alarm can ring while its own thread holds the lock.
        self._lock: threading.RLock = parent._lock if parent else threading.RLock()
        limits = [dollars, *(each.dollars for each in self._allowances)]
        self._priced: bool = any(limits) or bool(parent and parent._priced)
        self._iterations = self._tool_calls = self._tokens = 0
        self._dollars = self._cached_share = 0.0
        self._last_model = ""
        self._started: float | None = None
        self._last_step: Spent | None = None
        self._stall: Stall | None = None
        self._work: deque[Piece] = deque(maxlen=_KEPT_ITEMS)
        self._drafts: dict[object, Callable[[], Piece]] = {}  # replies that are still arriving
        self._ending: tuple[Reason, str] | None = None  # why the closing call was made
        self._stop: tuple[Reason, str] | None = None
        self._entered: list[Scope] = []
        self._helpers = Helpers()
        Bill(self, 0, "", None)  # loads any prices now, and not in the middle of a request

    @property
    def _chain(self) -> tuple[Budget, ...]:
        """Outermost first. A run that has ended well lets go of work that outlives it."""
        for scope in self._made_in:
            if not scope.closed or scope.stopped:
                return (*scope.budget._chain, self)
        return (self,)

    # What the run has used

    @property
    def spent(self) -> Spent:
        score = self._detector.score if self._detector else 1.0
        dollars = self._dollars if self._priced else None
        counts = self._iterations, self._tool_calls, self._tokens
        return Spent(*counts, self._elapsed(), score, dollars)

    @property
    def pieces(self) -> list[Piece]:
        """The latest tool results and texts, oldest first, each with where it came from."""
        with self._lock:
            kept, drafts = list(self._work), list(self._drafts.values())
        return kept + [piece for draft in drafts if (piece := draft()).content]

    @property
    def partial(self) -> list[Any]:
        return [piece.content for piece in self.pieces]

    @property
    def warning(self) -> str | None:
        return self._detector.warning if self._detector else None

    @property
    def seconds_left(self) -> float:
        return min(map(Budget._enforced_seconds_left, self._chain))

    # Before the spend

    def step(self, input_tokens: int = 0, *, model: str = "", url: str | None = None) -> Bill:
        """Call before every model request, retries included, with an estimate of its input."""
        bill = Bill(self, input_tokens, model, url)
        with self._lock:
            chain = self._check(spending=True)
            for budget in chain:
                calls = budget.max_iterations
                if calls is not None and budget._iterations >= calls:
                    budget._over(Reason.ITERATIONS, f"reached the limit of {calls} model calls")
            self.check_tokens(max(input_tokens, 1), bill.dollars)
            self._draw_allowances(bill)
            if self._soft:
                self._advise(bill)
            for budget in chain:
                budget._iterations += 1
                budget._tokens += input_tokens
                budget._dollars += bill.dollars
        emit("step", logging.INFO, lambda: self.spent, self.labels)
        return bill

    def allow_tools(self, count: int = 1) -> None:
        """Call before running a reply's tool calls. They are allowed all together or not at all."""
        with self._lock:
            chain = self._check(spending=True)
            for budget in chain:
                limit = budget.max_tool_calls
                if limit is not None and budget._tool_calls + count > limit:
                    detail = f"{count} more would pass the limit of {limit} tool calls"
                    budget._over(Reason.ITERATIONS, detail)
            for budget in chain:
                budget._tool_calls += count

    def check_tokens(self, more: int = 1, dollars: float = 0.0) -> None:
        """Stop unless this many more tokens, and what they cost, fit."""
        for budget in self._chain:
            limit, money = budget.max_tokens, budget.max_dollars
            if limit is not None and budget._tokens + more > limit:
                budget._over(Reason.TOKENS, f"going on would pass the limit of {limit:,} tokens")
            if money is not None and budget._dollars + max(dollars, 1e-9) > money + 1e-12:
                budget._over(Reason.DOLLARS, f"going on would pass the limit of ${money:,.10g}")

    def check(self) -> None:
        """Stop if the run has already stopped, stalled or run out of time."""
        self._check(spending=False)

    def _check(self, *, spending: bool) -> tuple[Budget, ...]:
        chain = self._chain
        for budget in chain:
            if ended := budget._stop or (spending and budget._ending):
                budget.stop(*ended)
            if budget._stall and not (budget._soft and budget is self):
                budget._over(Reason.PROGRESS, budget._stall.reason)
            if budget._own_seconds_left() <= 0:
                budget._over(Reason.TIME, budget._deadline_detail())
        return chain

    def _draw_allowances(self, bill: Bill) -> None:
        drawn = []
        for budget in self._chain:
            for allowance in budget._allowances:
                drawn.append(allowance)
                if refusal := allowance._draw(bill.tokens, bill.dollars, bill.at):
                    for each in drawn if budget.enforce else ():
                        each._add(-1, -bill.tokens, -bill.dollars, bill.at)
                    budget._over(Reason.ALLOWANCE, refusal)

    def _advise(self, bill: Bill) -> None:
        now = self.spent
        then, self._last_step = self._last_step or now, now
        tokens = ROUNDS_KEPT_BACK * max(bill.tokens, now.tokens - then.tokens)
        dollars = ROUNDS_KEPT_BACK * max(bill.dollars, self._dollars - (then.dollars or 0))
        # One slow tool says little of the next, so time is not kept back without end.
        seconds = min(ROUNDS_KEPT_BACK * (now.seconds - then.seconds), (self.max_seconds or 0) / 4)
        gauges = [
            Gauge(Reason.ITERATIONS, "model calls", now.iterations, self.max_iterations, 1),
            Gauge(Reason.ITERATIONS, "tool calls", now.tool_calls, self.max_tool_calls, 0),
            Gauge(Reason.TOKENS, "tokens", now.tokens, self.max_tokens, tokens),
            Gauge(Reason.DOLLARS, "dollars", self._dollars, self.max_dollars, dollars),
            Gauge(Reason.TIME, "seconds", now.seconds, self.max_seconds, seconds),
        ]
        stall = self._stall and (Reason.PROGRESS, f"is stuck ({self._stall})")
        if ending := stall or _landing.ending(gauges):
            self._ending = ending[0], f"the run {ending[1]}"
            bill.notice, bill.closing = _landing.CLOSING.format(ending[1]), True
        else:
            bill.notice = _landing.notice(gauges, self.warning)

    # After the spend. These never stop the run, so a last answer is not lost to them.

    def charge(self, tokens: int, *, dollars: float | None = None) -> None:
        """Add to what `step` counted. With no `dollars`, the tokens are priced as output."""
        if dollars is None:
            # Fewer than none can only put right an estimate of the input.
            usage = Usage(output_tokens=tokens) if tokens > 0 else Usage(-tokens)
            dollars = math.copysign(Bill(self, 0, "", None)._price(usage, ""), tokens)
        self._add(tokens, dollars, time.time())

    def _add(self, tokens: int, dollars: float, at: float) -> None:
        with self._lock:
            for budget in self._chain:
                budget._tokens += tokens
                budget._dollars += dollars
                for allowance in budget._allowances:
                    allowance._add(0, tokens, dollars, at)

    def keep(self, work: object, source: str = "") -> None:
        """Add to the partial output. `source` names the speaker."""
        self._keep(Piece("text", source, work))

    def _keep(self, piece: Piece) -> None:
        if piece.content is not None and not (isinstance(piece.content, str) and not piece.content):
            with self._lock:
                for budget in self._chain:
                    # A sub-agent's closing answer is not its caller's.
                    foreign = piece.kind == "answer" and budget is not self
                    budget._work.append(piece._replace(kind="text") if foreign else piece)

    def observe(
        self,
        tool: str | None = None,
        args: object = None,
        result: object = None,
        text: str | None = None,
        *,
        same_reply: bool = False,
        speaker: str = "",
        context: object = None,
    ) -> None:
        """Keep a tool's result or a message, and show it to the progress detector."""
        with self._lock:
            if text:
                self.keep(text, speaker)
            if tool is not None:
                self._keep(Piece("tool", tool, result))
            if detector := self._detector:
                warned = detector.warning
                self._stall = detector.observe(
                    tool, args, result, text, same_reply=same_reply, context=context
                )
                if not warned and (warning := detector.warning):
                    emit("warning", logging.INFO, lambda: self.spent, self.labels, detail=warning)

    # Waiting, no later than the deadline

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a blocking function. Where no signal can interrupt it, it runs in a thread."""
        self.check()
        if interruptible(self) or self._helpers.here or (left := self.seconds_left) == math.inf:
            return function(*args, **kwargs)
        outcome: queue.SimpleQueue[tuple[T, BaseException | None]] = queue.SimpleQueue()
        self._helpers.start(partial(function, *args, **kwargs), outcome.put)
        try:
            result, error = outcome.get(timeout=min(max(left, 0), threading.TIMEOUT_MAX))
        except queue.Empty:
            self._first_to_expire()._time_up()
        if error:
            self._raise_any_stop(error)
            raise error
        return result

    async def acall(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Await a coroutine function, or run a blocking one in a thread."""
        self.check()
        left = self.seconds_left
        work = partial(function, *args, **kwargs)
        try:
            async with asyncio.timeout(None if left == math.inf else left) as timeout:
                if inspect.iscoroutinefunction(function):
                    return await work()
                outcome: Future[tuple[Any, BaseException | None]] = Future()
                outcome.set_running_or_notify_cancel()
                self._helpers.start(work, outcome.set_result)
                result, error = await asyncio.wrap_future(outcome)
                if error:
                    self._raise_any_stop(error)
                    raise error
                return await result if inspect.isawaitable(result) else result
        except TimeoutError:
            if not timeout.expired():
                raise
        self._first_to_expire()._time_up()

    def stream(self, items: Iterable[T]) -> Iterator[T]:
        """Iterate over something that may stall or never end."""
        iterator = iter(items)
        while (item := self.call(next, iterator, _UNSET)) is not _UNSET:
            yield item

    async def astream(self, items: AsyncIterable[T]) -> AsyncIterator[T]:
        iterator = aiter(items)

        async def advance() -> Any:
            return await anext(iterator, _UNSET)

        while (item := await self.acall(advance)) is not _UNSET:
            yield item

    # Stopping

    def stop(self, reason: Reason, detail: str) -> NoReturn:
        """End the run, even in a trial. The first reason given is the one that is reported."""
        raise unwind(self, self._record_stop(reason, detail), passing_on=False)

    def _over(self, reason: Reason, detail: str) -> None:
        if self.enforce:
            self.stop(reason, detail)
        if self.would_stop is None:
            self.would_stop = Stopped(reason, detail, self.spent, self.pieces)
            self._report("would-stop", reason, detail)

    def _record_stop(self, reason: Reason, detail: str) -> Stopped:
        with self._lock:
            first = self._stop is None
            self._stop = self._stop or (reason, detail)
        if first:
            self._report("stop", reason, detail)
        return Stopped(*self._stop, self.spent, self.pieces)

    def _report(self, event: str, reason: Reason, detail: str) -> None:
        why = {"reason": str(reason), "detail": detail}
        emit(event, logging.WARNING, lambda: self.spent, self.labels, **why)

    def _raise_any_stop(self, cause: BaseException | None) -> None:
        """For the end of a wait or a scope, which may be the first chance to enforce a deadline."""
        for budget in self._chain:
            late = budget._own_seconds_left() <= 0 and (Reason.TIME, budget._deadline_detail())
            if late and not budget.enforce:
                budget._over(*late)
            if ended := budget._stop or (budget.enforce and late):
                raise unwind(budget, budget._record_stop(*ended), passing_on=True) from cause

    def _record_time_up(self) -> None:
        self._record_stop(Reason.TIME, self._deadline_detail())

    def _time_up(self) -> NoReturn:
        self.stop(Reason.TIME, self._deadline_detail())

    def _deadline_detail(self) -> str:
        return f"reached the deadline of {self.max_seconds:g} s"

    def _elapsed(self) -> float:
        return 0.0 if self._started is None else time.monotonic() - self._started

    def _own_seconds_left(self) -> float:
        now = time.monotonic()
        if self._started is None:
            self._started = now
        return math.inf if self.max_seconds is None else self.max_seconds - (now - self._started)

    def _enforced_seconds_left(self) -> float:
        left = self._own_seconds_left()
        return left if self.enforce else math.inf

    def _first_to_expire(self) -> Budget:
        return min(self._chain, key=Budget._enforced_seconds_left)

    # The `with` statement

    def __enter__(self) -> Self:
        if yields_inside(inspect.currentframe()):
            raise RuntimeError(
                "`with Budget():` cannot hold a `yield`, since the generator's consumer would run "
                "inside it. Put @budgeted(...) on the generator instead."
            )
        scope = Scope(self)
        self._entered.append(scope)
        scope.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        # Some frameworks leave a context manager in another context than they entered it in.
        here = [scope for scope in open_scopes() if scope in self._entered]
        scope = (here or self._entered)[-1]
        self._entered.remove(scope)
        with closing(scope):
            scope.__exit__(kind, error, trace)

    async def __aenter__(self) -> Self:
        asyncio.get_running_loop()  # refuses other event loops, whose tasks we cannot cancel
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.__exit__(kind, error, trace)
