"""What runs in place of a tool's body, or around it."""

from __future__ import annotations

import asyncio
import inspect
import time
from collections.abc import Callable
from typing import Any

from loopsim.engine.tools import ToolFailure, ToolSource
from loopsim.model.calls import ToolPlan
from loopsim.model.words import MARKER
from loopsim.runners.python.clock.scheduler import FOREVER
from loopsim.runners.python.tools.effects import Effects
from loopsim.runners.python.tools.results import ResultShape
from loopsim.runners.python.tools.watching import is_handed, scalars_in

Real = Callable[[], Any]  # runs the body that was swapped out, on the same arguments


class FakeBody:
    """Stands in for one function, which may serve several tools."""

    def __init__(self, runs: ToolSource, shape: ResultShape, *, awaited: bool = False) -> None:
        self.names: set[str] = set()
        self.shape = shape
        self.catches_all = False  # the body turns any exception into a result
        self.is_shared = False  # the application also calls it for other ends
        self._runs = runs
        self._awaited = awaited  # a plain function whose caller awaits what it returns

    def takes(self, arguments: dict[str, Any]) -> bool:
        return not self.is_shared or self._plan_for(arguments) is not None

    def call(self, arguments: dict[str, Any], real: Real = tuple) -> Any:
        if self._awaited:
            return self.acall(arguments, real)
        return self._play(arguments, self.shape)

    async def acall(self, arguments: dict[str, Any], real: Real = tuple) -> Any:
        return await self._aplay(arguments, self.shape)

    def _plan_for(self, arguments: dict[str, Any]) -> ToolPlan | None:
        values = list(arguments.values())[::-1]
        return next((p for p in self._runs.waiting(self.names) if is_handed(values, p.call)), None)

    def _begin(self, arguments: dict[str, Any]) -> tuple[ToolPlan, int]:
        meant = self._plan_for(arguments) if self.is_shared else None
        return self._runs.begin([meant.call.name] if meant else self.names, arguments)

    def _play(self, arguments: dict[str, Any], shape: ResultShape) -> Any:
        plan, index = self._begin(arguments)
        if plan.seconds:
            time.sleep(min(plan.seconds, FOREVER))
        return self._end(plan, index, shape)

    async def _aplay(self, arguments: dict[str, Any], shape: ResultShape) -> Any:
        plan, index = self._begin(arguments)
        await asyncio.sleep(min(plan.seconds, FOREVER))
        return self._end(plan, index, shape)

    def _end(self, plan: ToolPlan, index: int, shape: ResultShape) -> Any:
        try:
            return self._runs.end(plan, index, shape)
        except ToolFailure as failure:
            if not self.catches_all:
                raise
            return shape.make(f"Error: {failure}", None)


class FakeAnswer(FakeBody):
    """Stands in for a function that receives the final answer, and hands that answer on."""

    def call(self, arguments: dict[str, Any], real: Real = tuple) -> Any:
        texts = (v if isinstance(v, str) else repr(v) for v in reversed(arguments.values()))
        found = next(filter(None, map(MARKER.search, texts)), None)
        return self.shape.make(found.string, found[0]) if found else self.shape.make("", None)

    async def acall(self, arguments: dict[str, Any], real: Real = tuple) -> Any:
        return self.call(arguments)


class FakeResult(FakeBody):
    """Lets the body run. Then the step's text, delay or failure goes into what it returned.

    If the body reached an effect, the step was played there, and only a lost result is made good.
    """

    effects: Effects

    def call(self, arguments: dict[str, Any], real: Real = tuple) -> Any:
        if self._awaited:
            return self.acall(arguments, real)
        plan = self._plan_for(arguments)
        try:
            value = real()
        except Exception as error:
            return self._after_effect(plan, error)
        if plan and self.effects.of(plan):
            return self._after_effect(plan, value)
        return self._play(arguments, self.shape.like(value))

    async def acall(self, arguments: dict[str, Any], real: Real = tuple) -> Any:
        plan = self._plan_for(arguments)
        try:
            value = await made if inspect.isawaitable(made := real()) else made
        except Exception as error:
            return self._after_effect(plan, error)
        if plan and self.effects.of(plan):
            return self._after_effect(plan, value)
        return await self._aplay(arguments, self.shape.like(value))

    def _after_effect(self, plan: ToolPlan | None, outcome: Any) -> Any:
        effect = plan and self.effects.of(plan)
        is_lost = plan and not any(plan.essence in text for text in scalars_in([outcome]))
        if plan and effect and effect.succeeded and is_lost:
            return self.shape.make(plan.text, plan.marker)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome
