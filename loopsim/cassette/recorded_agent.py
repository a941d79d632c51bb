"""The scripted model, speaking as the recorded one did.

The scenario still decides each step. Here the step is put into the recorded run's own protocol.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count, cycle
from random import Random
from typing import Any

from loopsim.cassette.model import CassetteError, ToolResult
from loopsim.cassette.parts import Line, Part
from loopsim.cassette.values import error_of, value_of
from loopsim.cassette.wording import Freedom, Wording
from loopsim.contract import ToolKind, ToolStatus
from loopsim.engine.recorder import EXCERPT_CHARS
from loopsim.history import repetitions
from loopsim.messages import Failure, Reply, StopReason, ToolCall, Usage
from loopsim.model.calls import ToolPlan
from loopsim.model.cues import FINISHING_NAME
from loopsim.model.prompts import prompt_text
from loopsim.model.script import Turn
from loopsim.model.words import MARKER, marked, new_marker, phrase
from loopsim.suite.learning.text_tools import TextTools, spec_of

_LONGEST_CYCLE = 12
_LONGEST_RESULT = (
    EXCERPT_CHARS - 100
)  # beyond its excerpt, a result would pass for the loop's words
_ids = count(1)


@dataclass(frozen=True)
class Manner:
    """What trial runs have shown that the loop accepts."""

    going_on: Freedom = "verbatim"
    finishing: Freedom | None = "verbatim"  # None if the recording shows no reply that finishes
    has_prelude: bool = False  # an agent's first reply, such as a plan, must come first
    finishes_in_full: bool = False  # the last reply counts only after those before it


class RecordedAgent:
    """Plays one agent's part."""

    def __init__(self, part: Part, manner: Manner, task: str, text_tools: TextTools) -> None:
        self._manner = manner
        replies = [line for line in part.lines if isinstance(line.answer, Reply)]
        self._spoken = {
            id(line): {}
            if part.request.tools
            else text_tools.called(part.request, _reply(line).text)
            for line in replies
        }
        words = {name: word for called in self._spoken.values() for name, word in called.items()}
        self.tools = tuple(map(spec_of, words))
        form = json.dumps([part.request.output_schema, *(t.parameters for t in part.request.tools)])
        self._wording = Wording(prompt_text(part.request).replace(task, " ") + form, words.values())
        self._last = replies[-1] if replies else None
        self._prelude = replies[:1] if manner.has_prelude and len(replies) > 2 else []
        self._to_the_end = iter(replies[len(self._prelude) : -1] * manner.finishes_in_full)
        lines = part.lines
        if manner.finishing and self._last and len(lines) > 1:
            # A cassette may hold several runs, each of which ends in the same way.
            ending = self._shape(self._last) if part.closes else None
            lines = [line for line in lines if line is not self._last]
            lines = [line for line in lines if self._shape(line) != ending] or lines
        self._lines = lines
        lines = [line for line in lines if all(line is not first for first in self._prelude)]
        self._repeating = chain(lines, cycle(_cycle_of(lines)))
        usual = [line for line in lines if id(line) in self._spoken]
        self._opening = iter({_signature(line): line for line in usual}.values())
        self._talk = [
            *{self._shape(line): line for line in usual if not self._works(line)}.values()
        ]
        self._turns = 0

    def _works(self, line: Line) -> bool:
        names = [call.name for call in _reply(line).tool_calls]
        return bool(self._spoken[id(line)]) or not all(map(FINISHING_NAME.fullmatch, names))

    def _shape(self, line: Line) -> object:
        if not isinstance(reply := line.answer, Reply):
            return line.answer
        said = reply.tool_calls[0].arguments if reply.tool_calls else reply.text
        names = (*(call.name for call in reply.tool_calls), *self._spoken[id(line)])
        return names, self._wording.shape(said)

    def prelude(self, turn: Turn) -> bool:
        return bool(self._prelude) and self._follow(turn, self._prelude.pop(), marking=False)

    def open(self, turn: Turn) -> bool:
        """The next recorded reply, with a marker in its result or its text."""
        line = next(self._opening, None)
        if line is None or (turn.step.do == "say" and self._works(line)):
            return False
        self._turns += 1
        return self._follow(turn, line, marking=True)

    def repeat(self, turn: Turn) -> bool:
        """The recording word for word, and then its cycle for ever."""
        line = next(self._repeating, None)
        return line is not None and self._follow(turn, line, marking=False)

    def reword(self, turn: Turn, *, plain_words_go_on: bool) -> None:
        step, reply = turn.step, turn.answer
        if not isinstance(reply, Reply) or step.form != "valid" or step.stop is StopReason.REFUSAL:
            return
        if turn.phase == "finish" or step.do == "finish":
            self._finish(turn)
        elif turn.plans and step.do != "say":
            self._call_in_text(turn, reply)
        elif self._talk:
            choice = Random(reply.text).randrange(len(self._talk)) if step.same else self._turns
            self._turns += 1
            self._say(turn, self._talk[choice % len(self._talk)], self._manner.going_on)
        elif not plain_words_go_on:
            self._finish(turn)
        elif self.tools:
            turn.marker = None  # words that break the protocol are no draft

    def _finish(self, turn: Turn) -> None:
        if self._last is None or self._manner.finishing is None:
            return
        if line := next(self._to_the_end, None):
            turn.phase = "opening"
            self._follow(turn, line, marking=True)
        else:
            self._say(turn, self._last, self._manner.finishing)

    def _say(self, turn: Turn, line: Line, freedom: Freedom) -> None:
        assert isinstance(turn.answer, Reply)
        words, marker, signature = _words_in(turn.answer), turn.marker, turn.signature
        reply = _reply(line)
        if reply.tool_calls:
            first, *others = reply.tool_calls
            said = self._wording.vary(first.arguments, words, freedom)
            reply = replace(reply, tool_calls=(replace(first, arguments=said), *others))
        else:
            reply = replace(reply, text=(said := self._wording.vary(reply.text, words, freedom)))
        if self._play(turn, reply, line):
            turn.marker, turn.signature = marker if marker and marker in said else None, signature
            for plan in turn.plans:  # a finishing tool hands its arguments on
                plan.text, plan.marker = said, turn.marker

    def _call_in_text(self, turn: Turn, reply: Reply) -> None:
        if not self.tools:
            return
        del turn.plans[1:]
        call = turn.plans[0].call
        known = call.name in (tool.name for tool in self.tools)
        name = call.name if known else self.tools[0].name
        lines = (
            line for line in (*self._lines, self._last) if name in self._spoken.get(id(line), ())
        )
        line = min(lines, key=lambda each: len(self._spoken[id(each)]))
        assert line
        words = phrase(Random(call.arguments), 5)
        text = self._wording.vary(_reply(line).text, words, self._manner.going_on)
        if not known:
            word = self._spoken[id(line)][name]
            text = re.sub(rf"\b{word}\b", call.name.upper() if word.isupper() else call.name, text)
        turn.answer = Reply(text, (), turn.step.stop or StopReason.COMPLETE, reply.usage)

    def _follow(self, turn: Turn, line: Line, *, marking: bool) -> bool:
        if isinstance(reply := line.answer, Failure):
            turn.answer, turn.plans, turn.cost = reply, [], Usage()
            turn.marker = turn.signature = None
            return True
        random = Random(_signature(line))
        marker = new_marker(random)
        if marking and not (reply.tool_calls or self._works(line)):
            freedom: Freedom = "verbatim" if self._manner.going_on == "verbatim" else "added"
            reply = replace(reply, text=self._wording.vary(reply.text, marker, freedom))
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
            if not turn.speaker.statuses[plan.call.name].carries_marker:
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
        plans = _plans([*calls, *in_text], turn.speaker.statuses)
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


def _words_in(reply: Reply) -> str:
    """What the scripted model said, without the form in which it would have said it."""
    said = reply.tool_calls[0].arguments if reply.tool_calls else reply.text
    with suppress(ValueError):
        said = max(_texts(json.loads(said)), key=len)
    return re.sub(r"[^\w .!?-]+", " ", said).strip()


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
