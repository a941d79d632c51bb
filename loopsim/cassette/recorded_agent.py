"""One agent of a recorded run, saying again what it said then."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, count, cycle
from random import Random

from loopsim.cassette.model import CassetteError, ToolResult
from loopsim.cassette.parts import Line, Part
from loopsim.cassette.values import error_of, value_of
from loopsim.cassette.wording import Wording
from loopsim.contract import ToolKind, ToolStatus
from loopsim.engine.recorder import EXCERPT_CHARS
from loopsim.history import repetitions
from loopsim.messages import Failure, Reply, Request, ToolCall, Usage
from loopsim.model.calls import ToolPlan
from loopsim.model.cues import FINISHING_NAME
from loopsim.model.roles import ClassifyTools
from loopsim.model.script import Turn
from loopsim.model.words import MARKER, marked, new_marker
from loopsim.suite.learning.text_tools import TextTools, spec_of

_LONGEST_CYCLE = 12
_LONGEST_RESULT = (
    EXCERPT_CHARS - 100
)  # beyond its excerpt, a result would pass for the loop's words
_ids = count(1)


class RecordedAgent:
    def __init__(
        self, part: Part, task: str, text_tools: TextTools, classify: ClassifyTools
    ) -> None:
        replies = [line for line in part.lines if isinstance(line.answer, Reply)]
        self._spoken = {
            id(line): {}
            if part.request.tools
            else text_tools.called(part.request, _reply(line).text)
            for line in replies
        }
        words = {name: word for called in self._spoken.values() for name, word in called.items()}
        self._text_tools = classify(Request((), tools=tuple(map(spec_of, words))))
        self._wording = Wording.of(part.request, task, words.values())
        lines, shapes = part.lines, list(map(self._shape, replies))
        if part.closes and len(replies) > 1 and not self._works(replies[-1]):
            # That is its ending. A cassette may hold several runs, which all end in that way.
            lines = [line for line in lines if line is not replies[-1]]
            lines = [line for line in lines if self._shape(line) != shapes[-1]] or lines
        opens_once = len(lines) > 2 and replies[:1] == lines[:1] and shapes.count(shapes[0]) == 1
        is_a_plan = opens_once and not self._works(lines[0])
        self._repeating = chain(lines, cycle(_cycle_of(lines[is_a_plan:])))
        usual = [line for line in lines if id(line) in self._spoken]
        self._opening = iter({_signature(line): line for line in usual}.values())

    def _works(self, line: Line) -> bool:
        names = [call.name for call in _reply(line).tool_calls]
        return bool(self._spoken[id(line)]) or not all(map(FINISHING_NAME.fullmatch, names))

    def _shape(self, line: Line) -> object:
        if not isinstance(reply := line.answer, Reply):
            return line.answer
        said = reply.tool_calls[0].arguments if reply.tool_calls else reply.text
        names = (*(call.name for call in reply.tool_calls), *self._spoken[id(line)])
        return names, self._wording.shape(said)

    def open(self, turn: Turn) -> bool:
        """The next recorded reply, with a marker in its result or its text."""
        line = next(self._opening, None)
        if line is None or (turn.step.do == "say" and self._works(line)):
            return False
        return self._follow(turn, line, marking=True)

    def repeat(self, turn: Turn) -> bool:
        """The recording word for word, and then its cycle for ever."""
        line = next(self._repeating, None)
        return line is not None and self._follow(turn, line, marking=False)

    def _statuses(self, turn: Turn) -> Mapping[str, ToolStatus]:
        return {**self._text_tools, **turn.speaker.statuses}

    def _follow(self, turn: Turn, line: Line, *, marking: bool) -> bool:
        if isinstance(reply := line.answer, Failure):
            turn.answer, turn.plans, turn.cost = reply, [], Usage()
            turn.marker = turn.signature = None
            return True
        random = Random(_signature(line))
        marker = new_marker(random)
        if marking and not (reply.tool_calls or self._works(line)):
            reply = replace(reply, text=self._wording.vary(reply.text, marker, "added"))
        if not self._play(turn, reply, line):
            return False
        turn.marker = marker if marker in reply.text else None
        turn.signature = hash(
            (turn.speaker.key, _signature(line), *(r.result for r in line.results))
        )
        left = list(line.results)
        for position, plan in enumerate(turn.plans):
            result = next((each for each in left if each.name == plan.call.name), None)
            left = [each for each in left if each is not result]
            self._plan_result(plan, result, random, marking=marking)
            if not self._statuses(turn)[plan.call.name].carries_marker:
                plan.marker = None
            if result and result.is_error and result.type and not marking:
                # The class of an exception decides whether a loop goes on after it.
                error = partial(error_of, result)
                turn.plans[position] = ToolPlan(
                    plan.call, plan.kind, result.result, fails=True, error=error
                )
        return True

    def _plan_result(
        self, plan: ToolPlan, result: ToolResult | None, random: Random, *, marking: bool
    ) -> None:
        text = result.result if result else ""
        plan.marker = new_marker(random)
        plan.text = marked(random, plan.marker, 0 if marking else len(text))
        if result is None or len(text) > _LONGEST_RESULT or result.form in ("fake", "unfinished"):
            return
        if not marking:
            plan.text, plan.marker = text, None
            with suppress(CassetteError, TypeError):
                value = None if result.form == "text" else value_of(result, lambda value: value)
                plan.value = json.loads(json.dumps(value))
        elif result.form == "text" and not (result.is_error or MARKER.search(text)):
            with_marker = self._wording.vary(text, plan.marker, "added")
            plan.text = with_marker if plan.marker in with_marker else plan.text

    def _play(self, turn: Turn, reply: Reply, line: Line) -> bool:
        """False where the reply calls a tool that has since gone, or that cannot be faked."""
        calls = tuple(replace(call, id=f"call_{next(_ids):024x}") for call in reply.tool_calls)
        in_text = (ToolCall("", name, json.dumps(reply.text)) for name in self._spoken[id(line)])
        plans = _plans([*calls, *in_text], self._statuses(turn))
        if plans is None:
            return False
        usage = turn.answer.usage if isinstance(turn.answer, Reply) else reply.usage
        turn.answer = Reply(reply.text, calls, turn.step.stop or reply.stop, usage)
        turn.plans = plans
        return True


def _plans(calls: list[ToolCall], statuses: Mapping[str, ToolStatus]) -> list[ToolPlan] | None:
    kinds = [statuses[c.name].kind if c.name in statuses else ToolKind.UNCALLABLE for c in calls]
    if ToolKind.UNCALLABLE in kinds:
        return None
    pairs = zip(calls, kinds, strict=True)
    return [ToolPlan(call, kind) for call, kind in pairs if kind is not ToolKind.OUTPUT]


def _reply(line: Line) -> Reply:
    assert isinstance(line.answer, Reply)
    return line.answer


def _signature(line: Line) -> str:
    if not isinstance(reply := line.answer, Reply):
        return reply.kind
    return repr([(call.name, call.arguments) for call in reply.tool_calls] or reply.text)


def _cycle_of(lines: Sequence[Line]) -> Sequence[Line]:
    """The block that the recording ends by repeating, or else all of it."""
    found = repetitions(list(map(_signature, lines)), _LONGEST_CYCLE)
    return next((lines[-each.period :] for each in found if each.end == len(lines)), lines)
