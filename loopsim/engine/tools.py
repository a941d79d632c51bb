"""The source of tool results: each fake takes up the plan of the call that the model made."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple, Protocol

from loopsim.contract import ToolKind
from loopsim.engine.recorder import EXCERPT_CHARS, Recorder
from loopsim.messages import ToolCall, ToolSpec
from loopsim.model.calls import ToolPlan
from loopsim.model.words import LONGEST_PHRASE, SHORTEST_PHRASE, marked, new_marker
from loopsim.options import Options
from loopsim.trace import Phase, ToolRun

_OPEN_CALLS_SEARCHED = 64
_WORD = re.compile(r"(?:\\[nt])*+([^\W_]+)")
_JSON_VALUE = re.compile(r'(?:[:\[,] ?)("(?:[^"\\]|\\.)*"(?!:)|\d+)')


class ToolFailure(RuntimeError):
    """What a fake tool raises when a scenario makes it fail."""


class Receiver(NamedTuple):
    """A function that was handed a tool call's arguments."""

    function: str  # module:name
    returned: str  # the start of the longest text in what it gave back
    raised: bool


def arguments_of(call: ToolCall) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(arguments := json.loads(call.arguments), dict):
            return arguments
    return {}


def plain_words(text: str) -> str:
    """Without the quoting, case and punctuation that change on the way."""
    return f" {' '.join(_WORD.findall(text.lower()))} "


def mentions(text: str, call: ToolCall) -> bool:
    """Whether the text holds the longest of the call's arguments, or a part of a list of them."""
    pieces = _JSON_VALUE.findall(call.arguments)
    longest = plain_words(max(pieces, key=len, default=""))
    return not longest.isspace() and longest in plain_words(text)


@dataclass(slots=True)
class _Expected:
    plan: ToolPlan
    phase: Phase
    role: str
    order: tuple[int, int]  # the latest reply first, and its calls in turn


class Shape(Protocol):
    """Gives a result the type that the real tool would have returned."""

    def make(self, text: str, marker: str | None) -> Any: ...

    def exactly(self, value: Any) -> Any: ...


class ToolSource:
    def __init__(self, recorder: Recorder, options: Options) -> None:
        self._recorder = recorder
        self._fixed_results = options.tool_result
        self._random = Random(f"{options.seed}/tools")
        self._open: dict[str, list[_Expected]] = defaultdict(list)  # most likely last
        self._last: dict[str, _Expected] = {}
        self._replies = 0
        self._latest: list[ToolPlan] = []

    def expect(self, plans: list[ToolPlan], phase: Phase, role: str) -> None:
        self._replies, self._latest = self._replies + 1, plans
        for index, plan in reversed(list(enumerate(plans))):
            if plan.kind in (ToolKind.FAKE, ToolKind.REAL):
                self._open[plan.call.name].append(
                    _Expected(plan, phase, role, (self._replies, -index))
                )

    def awaits(self, arguments: Mapping[str, Any]) -> bool:
        """Whether the model's latest reply asked for a call with these arguments."""
        return any(plan.call.arguments == json.dumps(arguments) for plan in self._latest)

    def waiting(self, names: Collection[str]) -> list[ToolPlan]:
        """The calls of these tools that may be running: those not yet begun, then the latest."""
        known = (e for name in names for e in self._open[name][-_OPEN_CALLS_SEARCHED:])
        unbegun = [e.plan for e in sorted(known, key=lambda e: e.order, reverse=True)]
        latest = [plan for plan in self._latest if plan.call.name in names]
        return [plan for plan in unbegun if plan.kind is ToolKind.FAKE] + latest

    def begin(self, names: Collection[str], arguments: Mapping[str, Any]) -> tuple[ToolPlan, int]:
        """Start a run of whichever of `names` was meant. Returns its plan and its step's index."""
        expected = self._take(names, arguments)
        plan = expected.plan
        run = ToolRun(self._recorder.now(), plan.call.name, expected.phase, expected.role)
        run.arguments, run.result = plan.call.arguments[:EXCERPT_CHARS], plan.text[:EXCERPT_CHARS]
        run.failed, run.fault, run.marker = plan.fails, plan.is_fault, plan.marker
        run.unparsed = any(
            isinstance(value, str) and value == plan.call.arguments for value in arguments.values()
        )
        if (fixed := self._fixed(plan)) is not None:
            run.result = json.dumps(fixed)[:EXCERPT_CHARS]
            run.marker = None if plan.fails else _longest_text(fixed)
        return plan, self._recorder.record(run)

    def end(self, plan: ToolPlan, index: int, shape: Shape) -> Any:
        self._recorder.deliver(index)
        if plan.fails:
            raise plan.error() if plan.error else ToolFailure(plan.text)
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


def _spec(name: str, description: str, parameter: str) -> ToolSpec:
    properties = {parameter: {"type": "string"}}
    return ToolSpec(
        name, description, {"type": "object", "properties": properties, "required": [parameter]}
    )


# For loops that take their tools from loopsim: adapters, and clients of its MCP server.
TOOL_SPECS = (
    _spec("search", "Search for documents.", "query"),
    _spec("read", "Read one document.", "title"),
    _spec("lookup", "Look a record up.", "key"),
)
