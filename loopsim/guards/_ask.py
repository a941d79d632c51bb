"""One model call under a budget: counted, charged, retried by error class, and classified."""

from __future__ import annotations

import asyncio
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from loopsim.guards._bill import Bill
from loopsim.guards._budget import Budget
from loopsim.guards._stop import Piece, Reason, require_positive
from loopsim.messages import (
    Message,
    ModelError,
    Reply,
    Request,
    StopReason,
    Usage,
    estimate_tokens,
)

T = TypeVar("T")

# Who has paid for the call that is under way, so that a guarded client does not count it too.
asking: ContextVar[Budget | None] = ContextVar("loopsim_asking", default=None)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class Model(Protocol):
    def complete(self, request: Request, /) -> Reply: ...


class AsyncModel(Protocol):
    async def acomplete(self, request: Request, /) -> Reply: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Retry:
    """`attempts` includes the first. Waits double; a longer one than `max_wait` ends the run."""

    attempts: int = 4
    first_wait: float = 1
    max_wait: float = 120

    def __post_init__(self) -> None:
        require_positive(whole=True, attempts=self.attempts)
        require_positive(first_wait=self.first_wait, max_wait=self.max_wait)
        if self.first_wait > self.max_wait:
            raise ValueError(f"first_wait={self.first_wait} is over max_wait={self.max_wait}")


DEFAULT_RETRY = Retry()


def input_estimate(request: Request) -> int:
    chars = len(request.system) + sum(message.chars for message in request.messages)
    chars += sum(len(tool.description) + len(str(tool.parameters)) for tool in request.tools)
    return estimate_tokens(chars)


def ask(model: Model, request: Request, budget: Budget, retry: Retry = DEFAULT_RETRY) -> Reply:
    """Return a reply that holds an answer, tool calls or a pause. Anything else stops the run."""
    return Call(request, budget, retry).make(model)


async def aask(
    model: AsyncModel, request: Request, budget: Budget, retry: Retry = DEFAULT_RETRY
) -> Reply:
    """`ask`, for async code."""
    return await Call(request, budget, retry).amake(model)


class Call:
    def __init__(self, request: Request, budget: Budget, retry: Retry, speaker: str = "") -> None:
        self.sent = request  # with any notice of a soft landing
        self._request = request
        self._budget = budget
        self._retry = retry
        self._speaker = speaker
        self._estimate = input_estimate(request)
        self._attempts = 0
        self._trouble = (Reason.ERROR, "")
        self._retry_after = 0.0

    def make(self, model: Model) -> Reply:
        while True:
            with self._attempt(model) as bill:
                reply = model.complete(self.sent)
                if self._accept(reply, bill):
                    return reply
            time.sleep(self._next_wait())

    async def amake(self, model: AsyncModel) -> Reply:
        while True:
            with self._attempt(model) as bill:
                reply: Reply = await self._budget.acall(model.acomplete, self.sent)
                if self._accept(reply, bill):
                    return reply
            await asyncio.sleep(self._next_wait())

    @contextmanager
    def _attempt(self, model: object) -> Iterator[Bill]:
        request = self._request
        name, url = getattr(model, "priced_as", (request.model, None))
        bill = self._budget.step(self._estimate, model=name, url=url)
        if bill.notice:
            messages = (*request.messages, Message("user", bill.notice))
            self.sent = replace(request, messages=messages)
        if bill.closing:
            self.sent = replace(self.sent, tool_choice="none", forced_tool=None)
        self._attempts += 1
        self._retry_after = 0.0
        try:
            with setting(asking, self._budget):
                yield bill
        except ModelError as error:
            self._budget._raise_any_stop(error)  # an SDK takes a stop for a broken connection
            bill.refused()
            if not error.failure.retryable:
                self._budget.stop(Reason.ERROR, str(error))
            self._trouble = (Reason.ERROR, str(error))
            self._retry_after = error.failure.retry_after or 0.0
        except (ConnectionError, TimeoutError) as error:
            self._trouble = (Reason.ERROR, repr(error))

    def _accept(self, reply: Reply, bill: Bill) -> bool:
        budget, usage = self._budget, reply.usage or Usage()
        # A side that the provider leaves out, or calls zero, is estimated.
        taken_in = usage.input_tokens or self._estimate
        put_out = usage.output_tokens or estimate_tokens(reply.as_message().chars)
        bill.settle(replace(usage, input_tokens=taken_in, output_tokens=put_out), reply.model)
        if budget._ending and bill.closing:
            budget._keep(Piece("answer", self._speaker or reply.model, reply.text))
            budget.stop(*budget._ending)
        match reply.stop:
            case StopReason.CUT_OFF:
                budget.keep(reply.text, self._speaker or reply.model)
                budget.stop(Reason.CUT_OFF, "the reply hit the output limit")
            case StopReason.REFUSAL:
                budget.stop(Reason.REFUSAL, reply.text or "the provider blocked the reply")
            case StopReason.PAUSE:
                return True
            # Providers mislabel tool calls as complete, so the calls themselves decide.
            case StopReason.COMPLETE | StopReason.TOOL_CALLS if reply.tool_calls:
                return True
            case StopReason.COMPLETE if reply.text.strip():
                return True
        budget.keep(reply.text, self._speaker or reply.model)
        self._trouble = (Reason.NO_ANSWER, f"the reply ({reply.stop}) held no answer or tool call")
        return False

    def _next_wait(self) -> float:
        reason, detail = self._trouble
        retry = self._retry
        if self._attempts >= retry.attempts:
            self._budget.stop(reason, f"{detail} (attempt {self._attempts} of {retry.attempts})")
        backoff = min(retry.first_wait * 2.0 ** min(self._attempts - 1, 64), retry.max_wait)
        wait = max(self._retry_after, backoff * random.uniform(0.75, 1))
        if wait > retry.max_wait:
            self._budget.stop(reason, f"{detail} (asked to wait {wait:.0f} s)")
        if wait >= self._budget.seconds_left:
            self._budget.stop(Reason.TIME, f"no time is left to retry after {detail}")
        return wait
