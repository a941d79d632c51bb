"""Stands for the program that calls the target, once or several times."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from loopsim.engine.engine import ReplySource
from loopsim.engine.job import Job
from loopsim.engine.scripted import Answer
from loopsim.messages import Failure, Request
from loopsim.runners.python.endings import Yields
from loopsim.wire import HttpRequest, HttpResponse

OnEnd = Callable[[Any, BaseException | None], None]  # is given the value, or else the error


class Caller:
    """Its event loop outlives each call, as a server's does, so leaked tasks show."""

    def __init__(self) -> None:
        self.yields = Yields()  # of the latest call
        self._loop: asyncio.AbstractEventLoop | None = None

    def call(self, start: Callable[[], Any], on_end: OnEnd) -> None:
        self.yields = Yields()
        try:
            result = start()
            if inspect.isawaitable(result) or isinstance(result, AsyncIterable):
                self._loop = self._loop or asyncio.new_event_loop()
                asyncio.set_event_loop(self._loop)
                self._loop.run_until_complete(self._await(result, on_end))
            else:
                on_end(self._consume(result), None)
        except BaseException as error:
            on_end(None, error)

    def wait(self, seconds: float | None) -> None:
        """Let whatever a call has left behind run on. With None, for ever."""
        with suppress(BaseException):  # an alarm that was left set raises the target's own error
            if self._loop:
                self._loop.run_until_complete(asyncio.wait_for(asyncio.Event().wait(), seconds))
            else:
                threading.Event().wait(seconds)

    def _consume(self, result: Any) -> Any:
        if not isinstance(result, Iterator):
            return result
        while True:
            try:
                self.yields.items.append(next(result))
            except StopIteration as end:
                return end.value

    async def _await(self, result: Any, on_end: OnEnd) -> None:
        try:
            while inspect.isawaitable(result):
                result = await result
            if isinstance(result, AsyncIterable):
                async for item in result:
                    self.yields.items.append(item)
                result = None
            on_end(self._consume(result), None)
        except BaseException as error:
            on_end(None, error)


def earlier_jobs(job: Job) -> list[Job]:
    """One for each call that comes before the one that is judged."""
    if (earlier := job.scenario.earlier) is None:
        return []
    steps = {"opening": earlier.opening, "cycle": earlier.cycle, "function": None}
    return [replace(job, scenario=job.scenario.model_copy(update=steps))] * earlier.times


class LatestReplies:
    """Passes requests on to a source of replies, which is a new one for each call of the target."""

    def __init__(self, source: ReplySource) -> None:
        self.source = source

    def handles(self, method: str, url: str) -> bool:
        return self.source.handles(method, url)

    def exchange(self, http: HttpRequest) -> HttpResponse:
        return self.source.exchange(http)

    def answer_directly(self, request: Request, rejection: Failure | None) -> Answer:
        return self.source.answer_directly(request, rejection)
