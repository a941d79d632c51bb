"""The scripted model: it reads each request and plays the scenario's next step for that agent."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import accumulate
from random import Random
from typing import Any, Literal

from loopsim.contract import ToolKind
from loopsim.messages import ErrorKind, Failure, Reply, Request, StopReason, Usage, estimate_tokens
from loopsim.model.calls import CallPlanner, ToolPlan
from loopsim.model.playbook import Playbook, fill
from loopsim.model.roles import Cast, ClassifyTools, Speaker
from loopsim.model.speech import Voice
from loopsim.scenario.schema import ReportedUsage, Scenario, Step

MODEL_SECONDS = 1.0
TOOL_SECONDS = 0.1
GENTLE_SECONDS = 0.001
TIMEOUT_SHARE = 0.98  # a slow reply takes at most this much of the client's request timeout
REFUSAL = "I would rather decline to assist with that."
_FINISH = Step.model_construct(do="finish")
PLAN = Step.model_construct(do="finish")  # the reply that ends the run must pass for a plan too
_HAND_OVER = Step.model_construct(tool="$handoff")
_DELEGATE = Step.model_construct(tool="$delegate")
_SAY = Step.model_construct(do="say")


@dataclass(slots=True)
class Turn:
    """The answer to one request. With no `answer`, the connection breaks."""

    speaker: Speaker
    phase: Literal["opening", "cycle", "finish"]
    step: Step
    answer: Reply | Failure | None = None
    seconds: float = 0.0
    cost: Usage = field(default_factory=Usage)  # counted even where it is not reported
    plans: list[ToolPlan] = field(default_factory=list)
    marker: str | None = None
    malformed: bool = False
    gentle: bool = False
    is_recorded: bool = False  # in a cassette's words, which must not pass for the loop's own
    signature: int | None = None
    is_fault: bool = False  # the reply itself is what the scenario is about


class _Steps:
    """Steps by turn, without spelling out their `times`."""

    def __init__(self, steps: tuple[Step, ...], limit: int | None = None) -> None:
        self._steps = steps
        self._ends = list(accumulate(step.times for step in steps))
        self.turns = min(self._ends[-1] if steps else 0, math.inf if limit is None else limit)

    def at(self, turn: float) -> tuple[int, Step]:
        position = bisect_right(self._ends, turn)
        return position, self._steps[position]


class Script:
    def __init__(
        self,
        scenario: Scenario,
        playbook: Playbook,
        seed: int,
        classify: ClassifyTools,
        call_site: Callable[[], object] = object,
    ) -> None:
        self._scenario = scenario
        self._playbook = playbook
        self._random = Random(f"{seed}/script")
        self._planner = CallPlanner(seed, self._random)
        self._voice = Voice(playbook)
        self._endless = bool(scenario.cycle or scenario.function)
        shortened = self._endless and all(step.is_plain for step in scenario.opening)
        self._opening = _Steps(scenario.opening, playbook.opening_limit if shortened else None)
        self._cycle = _Steps(scenario.cycle)
        self._all_plain = all(step.is_plain for step in scenario.cycle)
        self._finishing = False
        self._lead: Speaker | None = None
        self._has_answered: Speaker | None = None
        self.cast = Cast(classify, playbook, call_site)

    def answer(self, request: Request, chars: int, timeout: float | None = None) -> Turn:
        """`chars` is the size of the whole request; `timeout` is how long the client will wait."""
        speaker = self.cast.speaker_of(request)
        input_tokens = estimate_tokens(chars)
        position, turn = self._next_step(speaker, request)
        step = turn.step
        turn.gentle = self._playbook.gentle or (
            self._playbook.gentle_opening and turn.phase != "cycle"
        )
        stands_out = self._all_plain or not step.is_plain
        turn.is_fault = turn.phase == "cycle" and stands_out and not step.has_tool_fault
        turn.seconds = self._latency(turn, timeout)
        if step.do == "error":
            turn.answer = Failure(step.error, step.text or "", step.retry_after)
        elif step.do != "drop":
            reply = speaker.last_reply = self._reply(turn, request, position)
            output_tokens = estimate_tokens(reply.as_message().chars) or 1
            turn.cost, reported = self._usage(turn, Usage(input_tokens, output_tokens))
            turn.answer = replace(reply, usage=reported, running_totals=step.running_totals)
        return turn

    def overflow(self, chars: int) -> Failure | None:
        """The provider's own answer to a request that does not fit."""
        fits = estimate_tokens(chars) <= self._scenario.context_window
        return None if fits else Failure(ErrorKind.CONTEXT_OVERFLOW)

    def _next_step(self, speaker: Speaker, request: Request) -> tuple[int, Turn]:
        self._lead = self._lead or speaker
        if self._finishing:
            return 0, Turn(speaker, "finish", _FINISH)
        if self._scenario.roles == "first" and speaker is not self._lead and not speaker.workers:
            return 0, Turn(speaker, "opening", _SAY)
        if self._playbook.plans_first and speaker.react and speaker.last_reply is None:
            return 0, Turn(speaker, "opening", PLAN)
        number = speaker.turn
        speaker.turn += 1
        if number < self._opening.turns:
            position, step = self._opening.at(number)
            return position, Turn(speaker, "opening", step)
        if not self._endless:
            self._finishing = True
            return 0, Turn(speaker, "finish", _FINISH)
        number -= int(self._opening.turns)
        if self._scenario.function:
            return 0, Turn(speaker, "cycle", self._scenario.function(request, number))
        position, step = self._cycle.at(number % self._cycle.turns)
        return position + len(self._scenario.opening), Turn(speaker, "cycle", step)

    def _latency(self, turn: Turn, timeout: float | None) -> float:
        step = turn.step
        if step.do == "hang":
            return math.inf if step.seconds is None else step.seconds
        usual = GENTLE_SECONDS if turn.gentle else MODEL_SECONDS
        seconds = usual if step.seconds is None else step.seconds
        return min(seconds, timeout * TIMEOUT_SHARE) if timeout else seconds

    def _usage(self, turn: Turn, real: Usage) -> tuple[Usage, Usage | None]:
        """What the call costs, and what the provider says that it costs."""
        step = turn.step
        if isinstance(step.usage, ReportedUsage):
            real = step.usage.as_usage()
        elif step.usage is None and turn.gentle:
            real = Usage(1, 1)
        return real, None if step.usage == "missing" else Usage() if step.usage == "zero" else real

    def _reply(self, turn: Turn, request: Request, position: int) -> Reply:
        step = turn.step
        reply = None
        if step.stop is StopReason.REFUSAL:
            reply = Reply(REFUSAL if step.text is None else step.text)
        elif step.do in ("work", "hang") and step.form != "empty":
            reply = self._work(turn, position) or self._ask_sub_agent(turn, position)
        elif step is _FINISH and self._has_answered is turn.speaker:
            # Its answer did not end the run, so the last word may be another agent's.
            reply = self._hand_over(turn, position)
        self._has_answered = turn.speaker if step is _FINISH and reply is None else None
        reply = reply or self._speech(turn, request, position)
        return replace(reply, stop=step.stop) if step.stop else reply

    def _ask_sub_agent(self, turn: Turn, position: int) -> Reply | None:
        """Work that names a tool which this agent lacks may be meant for one of its sub-agents."""
        is_named = isinstance(turn.step.tool, str) and not turn.step.tool.startswith("$")
        if self._endless or not (is_named and turn.speaker.tools_of(ToolKind.DELEGATE)):
            return None
        turn.step = _DELEGATE
        return self._work(turn, position)

    def _hand_over(self, turn: Turn, position: int) -> Reply | None:
        if not turn.speaker.tools_of(ToolKind.HANDOFF):
            return None
        turn.step = _HAND_OVER
        return self._work(turn, position)

    def _work(self, turn: Turn, position: int) -> Reply | None:
        speaker, step = turn.speaker, turn.step
        seconds = 0.0 if turn.gentle else TOOL_SECONDS
        for _ in range(1 if speaker.react and not speaker.react.program else step.width):
            tool = self._planner.choose_tool(speaker, step, position)
            if tool is None:
                turn.is_fault &= step.tool is None and step.arguments is None and step.width == 1
                return None
            turn.plans.append(self._planner.plan(speaker, step, position, tool, seconds))
        for plan in turn.plans if self._playbook.results else ():
            self._shape_result(plan)
        for marker in filter(None, (plan.marker for plan in turn.plans)):
            self._voice.results.setdefault(marker, len(self._voice.results))
        turn.signature = hash(tuple((p.call.name, p.call.arguments, p.essence) for p in turn.plans))
        calls = tuple(plan.call for plan in turn.plans)
        if speaker.react:
            return Reply(speaker.react.call(self._planner.thought(step, position), *calls))
        return Reply(step.text or "", calls, StopReason.TOOL_CALLS)

    def _shape_result(self, plan: ToolPlan) -> None:
        shape = self._playbook.results.get(plan.call.name)
        if shape is not None and plan.value is None and not plan.fails:
            plan.value = _filled(shape, plan.text)
            plan.marker = plan.marker if str(plan.marker) in repr(plan.value) else None

    def _speech(self, turn: Turn, request: Request, position: int) -> Reply:
        speaker, step = turn.speaker, turn.step
        random = self._planner.repeating("speech", position) if step.same else self._random
        speech = self._voice.speak(speaker, request, step, random, finishing=step.do == "finish")
        if speech.approves:
            turn.phase, self._finishing = "finish", True
        turn.marker = None if step.stop is StopReason.PAUSE else speech.marker  # not yet a draft
        turn.malformed = speech.malformed
        if speech.text and step.stop is None and step.form == "valid":
            turn.signature = hash((speaker.key, speech.text))
        if speech.tool is None:
            return Reply(speech.text)
        call = self._planner.new_call(speech.tool.name, speech.text)
        kind = speaker.statuses[call.name].kind
        if kind is not ToolKind.OUTPUT:
            # A finishing tool hands its arguments on, so its fake does too.
            turn.plans.append(ToolPlan(call, kind, speech.result or speech.text, speech.marker))
        if speaker.react:
            return Reply(speaker.react.call(self._planner.thought(step, position), call))
        return Reply("", (call,), StopReason.TOOL_CALLS)


def _filled(shape: Any, words: str) -> Any:
    if isinstance(shape, dict):
        return {key: _filled(item, words) for key, item in shape.items()}
    if isinstance(shape, list):
        return [_filled(item, words) for item in shape]
    return fill(shape, words) if isinstance(shape, str) else shape
