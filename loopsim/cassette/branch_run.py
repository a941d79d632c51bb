"""Inside the target's process: a scenario that opens as a recorded run did."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from loopsim.cassette.parts import Part
from loopsim.cassette.recorded_agent import Manner, RecordedAgent
from loopsim.cassette.traffic import NO_HTTP
from loopsim.engine.engine import Engine
from loopsim.engine.scripted import ScriptedReplies
from loopsim.messages import Failure, Reply, Request, Usage
from loopsim.model.playbook import Cue, Cues
from loopsim.model.prompts import prompt_text, role_key
from loopsim.model.script import Script, Turn
from loopsim.scenario.schema import Step
from loopsim.suite.learning.text_tools import TextTools
from loopsim.suite.options import RECORDED_CYCLE

AS_RECORDED = "<as recorded>"  # stands for the text of --finish and --continue
_PLAIN_WORDS = Cue(template="{}", word="")
_SAME_AGENT, _SAME_LOOP = 0.6, 0.2
_PROMPT_SAMPLE = 40
_NOT_THIS_LOOP = (
    "The cassette is not a recording of this target: its prompts and tools are unlike those of the "
    "target's first request. `loopsim replay` shows the difference."
)


def recorded_replies(engine: Engine[Any], **recording: Any) -> ScriptedReplies:
    return _OverHttp(engine, RecordedScript(engine, **recording))


class _OverHttp(ScriptedReplies):
    def answer_directly(self, request: Request, rejection: Failure | None) -> NoReturn:
        self._recorder.give_up(NO_HTTP)


class RecordedScript(Script):
    """The scenario decides each step, and the recorded agents put it in their own protocol."""

    def __init__(
        self,
        engine: Engine[Any],
        *,
        parts: Sequence[Part],
        manner: Manner,
        named_tools: Collection[str],
    ) -> None:
        job, task = engine.job, engine.options.task
        # The words come plain, to be put in form here. A reviewer is known by its prompt.
        judge = next((part for part in reversed(parts) if len(part.lines) > 1), None)
        sample = prompt_text(judge.request).strip()[:_PROMPT_SAMPLE] if judge else ""
        plain = (_PLAIN_WORDS, replace(_PLAIN_WORDS, word=sample))

        def spelt_out(cues: Cues) -> Cues:
            return plain if any(AS_RECORDED in (cue.template or "") for cue in cues) else cues

        playbook = replace(
            job.playbook,
            finish=spelt_out(job.playbook.finish),
            go_on=tuple(map(spelt_out, job.playbook.go_on)),
        )
        super().__init__(job.scenario, playbook, engine.options.seed, engine.host.classify)
        self._recorder = engine.recorder
        self._job = job
        self._parts = parts
        self._cast_as = partial(
            RecordedAgent, manner=manner, task=task, text_tools=TextTools(named_tools)
        )
        self._by_role: dict[str, RecordedAgent | None] = {}
        self._by_part: dict[int, RecordedAgent] = {}

    def answer(self, request: Request, chars: int, timeout: float | None = None) -> Turn:
        turn = self._next_turn(request, chars, timeout)
        turn.is_recorded = not turn.step.size
        return turn

    def _next_turn(self, request: Request, chars: int, timeout: float | None) -> Turn:
        actor, scenario = self._agent_for(request), self._job.scenario
        if actor is None:
            return super().answer(request, chars, timeout)
        request = replace(request, tools=request.tools or actor.tools)
        turn = Turn(self.cast.speaker_of(request), "opening", Step.model_construct())
        turn.answer, turn.cost = Reply(usage=Usage(1, 1)), Usage(1, 1)
        if actor.prelude(turn):
            return turn
        turn = super().answer(request, chars, timeout)
        opens = turn.phase == "opening" and turn.step.is_plain and turn.step.do != "finish"
        if scenario.id == RECORDED_CYCLE.id and turn.phase == "cycle":
            if actor.repeat(turn):
                return turn
            turn.is_fault = False
        elif opens and scenario.cycle and actor.open(turn):
            return turn
        actor.reword(turn, plain_words_go_on=bool(self._job.playbook.go_on))
        return turn

    def _agent_for(self, request: Request) -> RecordedAgent | None:
        if (key := role_key(request)) not in self._by_role:
            part = max(self._parts, key=lambda each: each.likeness(request))
            if part.likeness(request) >= (_SAME_AGENT if self._by_role else _SAME_LOOP):
                if id(part) not in self._by_part:
                    self._by_part[id(part)] = self._cast_as(part)
                self._by_role[key] = self._by_part[id(part)]
            elif self._by_role:
                self._by_role[key] = None  # such as a wrap-up, which the recorded run never needed
            else:
                self._recorder.give_up(_NOT_THIS_LOOP)
        return self._by_role[key]
