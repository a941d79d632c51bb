"""One model call under a budget: counted, charged, retried by error class, and classified."""

from __future__ import annotations

import asyncio
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from loopsim.guards._budget import Budget
from loopsim.guards._stop import Reason, require_positive
from loopsim.messages import ErrorKind, ModelError, Reply, Request, StopReason, estimate_tokens

_TRANSIENT = frozenset({ErrorKind.SERVER, ErrorKind.OVERLOADED, ErrorKind.RATE_LIMIT})

# Set while a call that is already counted is under way, so a guarded client does not count it too.
already_counted: ContextVar[bool] = ContextVar("loopsim_already_counted", default=False)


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


def tokens_used(reply: Reply, estimate: int) -> int:
    """What the provider reports, with an estimate for any side that it leaves out or calls zero."""
    usage = reply.usage
    tokens_in = usage.input_tokens if usage else 0
    tokens_out = usage.output_tokens if usage else 0
    return (tokens_in or estimate) + (tokens_out or estimate_tokens(reply.as_message().chars))


def ask(model: Model, request: Request, budget: Budget, retry: Retry = DEFAULT_RETRY) -> Reply:
    """Return a reply that holds an answer, tool calls or a pause. Anything else stops the run."""
    call = _Call(request, budget, retry)
    while True:
        with call.attempt():
            reply = budget.call(model.complete, request)
            if call.accept(reply):
                return reply
        time.sleep(call.next_wait())


async def aask(
    model: AsyncModel, request: Request, budget: Budget, retry: Retry = DEFAULT_RETRY
) -> Reply:
    """`ask`, for async code."""
    call = _Call(request, budget, retry)
    while True:
        with call.attempt():
            reply: Reply = await budget.acall(model.acomplete, request)
            if call.accept(reply):
                return reply
        await asyncio.sleep(call.next_wait())


class _Call:
    def __init__(self, request: Request, budget: Budget, retry: Retry) -> None:
        self._budget = budget
        self._retry = retry
        self._estimate = input_estimate(request)
        self._attempts = 0
        self._trouble = (Reason.ERROR, "")
        self._retry_after = 0.0

    @contextmanager
    def attempt(self) -> Iterator[None]:
        self._budget.step(self._estimate)
        self._attempts += 1
        self._retry_after = 0.0
        counted = already_counted.set(True)
        try:
            yield
        except ModelError as error:
            if error.failure.kind not in _TRANSIENT:
                self._budget.stop(Reason.ERROR, str(error))
            self._trouble = (Reason.ERROR, str(error))
            self._retry_after = error.failure.retry_after or 0.0
        except (ConnectionError, TimeoutError) as error:
            self._trouble = (Reason.ERROR, repr(error))
        finally:
            already_counted.reset(counted)

    def accept(self, reply: Reply) -> bool:
        budget = self._budget
        budget.charge(tokens_used(reply, self._estimate) - self._estimate)
        match reply.stop:
            case StopReason.CUT_OFF:
                budget.keep(reply.text)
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
        budget.keep(reply.text)
        self._trouble = (Reason.NO_ANSWER, f"the reply ({reply.stop}) held no answer or tool call")
        return False

    def next_wait(self) -> float:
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
