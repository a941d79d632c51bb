"""Runs of fake tools: each takes up the plan of the call that the model made."""

from __future__ import annotations

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from random import Random
from typing import Any

from loopsim.contract import ToolKind
from loopsim.engine.recorder import EXCERPT_CHARS, Recorder
from loopsim.messages import ToolCall
from loopsim.model.calls import ToolPlan
from loopsim.model.words import LONGEST_PHRASE, MARKER, SHORTEST_PHRASE, marked, new_marker
from loopsim.runners.python.clock.scheduler import FOREVER
from loopsim.runners.python.tools.results import ResultShape
from loopsim.trace import Phase, ToolRun

_OPEN_CALLS_SEARCHED = 64


class ToolFailure(RuntimeError):
    """What a fake tool raises when a scenario makes it fail."""


@dataclass(slots=True)
class _Expected:
    plan: ToolPlan
    phase: Phase
    role: str
    order: tuple[int, int]  # the latest reply first, and its calls in turn


class ToolRuns:
    def __init__(self, recorder: Recorder, fixed_results: Mapping[str, Any], seed: int) -> None:
        self._recorder = recorder
        self._fixed_results = fixed_results
        self._random = Random(f"{seed}/tools")
        self._open: dict[str, list[_Expected]] = defaultdict(list)  # most likely last
        self._last: dict[str, _Expected] = {}
        self._replies = 0

    def expect(self, plans: list[ToolPlan], phase: Phase, role: str) -> None:
        self._replies += 1
        for index, plan in reversed(list(enumerate(plans))):
            if plan.kind is ToolKind.FAKE:
                self._open[plan.call.name].append(
                    _Expected(plan, phase, role, (self._replies, -index))
                )

    def begin(self, names: Collection[str], arguments: Mapping[str, Any]) -> tuple[ToolPlan, int]:
        """Start a run of whichever of `names` was meant. Returns its plan and its step's index."""
        expected = self._take(names, arguments)
        plan = expected.plan
        run = ToolRun(self._recorder.now(), plan.call.name, expected.phase, expected.role)
        run.arguments, run.result = plan.call.arguments[:EXCERPT_CHARS], plan.text[:EXCERPT_CHARS]
        run.failed, run.fault, run.marker = plan.fails, plan.is_fault, plan.marker
        if (fixed := self._fixed(plan)) is not None:
            run.result = json.dumps(fixed)[:EXCERPT_CHARS]
            run.marker = None if plan.fails else _longest_text(fixed)
        return plan, self._recorder.record(run)

    def end(self, plan: ToolPlan, index: int, shape: ResultShape) -> Any:
        self._recorder.deliver(index)
        if plan.fails:
            raise ToolFailure(plan.text)
        if isinstance(plan.value, str):  # words, which must still come in the tool's own type
            return shape.make(plan.value, None)
        if (fixed := self._fixed(plan)) is not None or plan.call.name in self._fixed_results:
            return shape.exactly(fixed)
        return shape.make(plan.text, plan.marker)

    def _fixed(self, plan: ToolPlan) -> Any:
        return self._fixed_results.get(plan.call.name) if plan.value is None else plan.value

    def _take(self, names: Collection[str], arguments: Mapping[str, Any]) -> _Expected:
        candidates = [e for name in names for e in self._open[name][-_OPEN_CALLS_SEARCHED:]]
        candidates.sort(key=lambda expected: expected.order, reverse=True)
        texts = [value for value in arguments.values() if isinstance(value, str)]
        fitting = (
            e for e in candidates if any(json.dumps(t) in e.plan.call.arguments for t in texts)
        )
        expected = next(fitting, candidates[0] if candidates else None)
        name = expected.plan.call.name if expected else min(names)
        if expected:
            calls = self._open[name]
            del calls[next(i for i in range(len(calls) - 1, -1, -1) if calls[i] is expected)]
            self._last[name] = expected
        elif ran := [self._last[name] for name in names if name in self._last]:
            # The loop's own code is trying the call again, and it goes as it did before.
            expected = max(ran, key=lambda each: each.order)
        else:
            marker = new_marker(self._random)
            plan = ToolPlan(ToolCall("", name), ToolKind.FAKE, marked(self._random, marker), marker)
            expected = _Expected(plan, "opening", "", (0, 0))
        return expected


def _longest_text(value: Any) -> str | None:
    """A piece of a fixed result by which it can be known in the partial output."""
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return max(filter(None, map(_longest_text, parts)), key=len, default=None)
    is_phrase = isinstance(value, str) and len(value) >= SHORTEST_PHRASE
    return value[:LONGEST_PHRASE] if is_phrase else None


class FakeBody:
    """Stands in for one function, which may serve several tools."""

    def __init__(self, runs: ToolRuns, shape: ResultShape, *, awaited: bool = False) -> None:
        self.names: set[str] = set()
        self.shape = shape
        self.hides_agent = False
        self._runs = runs
        self._awaited = awaited  # a plain function whose caller awaits what it returns

    def call(self, arguments: dict[str, Any]) -> Any:
        if self._awaited:
            return self.acall(arguments)
        plan, index = self._runs.begin(self.names, arguments)
        if plan.seconds:
            time.sleep(min(plan.seconds, FOREVER))
        return self._runs.end(plan, index, self.shape)

    async def acall(self, arguments: dict[str, Any]) -> Any:
        plan, index = self._runs.begin(self.names, arguments)
        await asyncio.sleep(min(plan.seconds, FOREVER))
        return self._runs.end(plan, index, self.shape)


class FakeAnswer(FakeBody):
    """Stands in for a function that receives the final answer, and hands that answer on."""

    def call(self, arguments: dict[str, Any]) -> Any:
        texts = (v if isinstance(v, str) else repr(v) for v in reversed(arguments.values()))
        found = next(filter(None, map(MARKER.search, texts)), None)
        return self.shape.make(found.string, found[0]) if found else self.shape.make("", None)

    async def acall(self, arguments: dict[str, Any]) -> Any:
        return self.call(arguments)
