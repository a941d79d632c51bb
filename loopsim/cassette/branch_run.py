"""Inside the target's process: a scenario that opens as a recorded run did."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from loopsim.cassette.parts import Part
from loopsim.cassette.recorded_agent import Manner, RecordedAgent, RecordedError
from loopsim.cassette.text_tools import TextTools
from loopsim.cassette.traffic import NO_HTTP
from loopsim.cassette.values import error_of
from loopsim.engine.engine import Answer, Engine
from loopsim.engine.job import Job
from loopsim.engine.recorder import Recorder
from loopsim.messages import Reply, Request, Usage
from loopsim.model.calls import ToolPlan
from loopsim.model.playbook import Cue, Cues
from loopsim.model.prompts import prompt_text, role_key
from loopsim.model.script import Script, Turn
from loopsim.runners.python.direct import API_TITLE
from loopsim.runners.python.tools.faker import ToolFaker
from loopsim.runners.python.tools.results import ResultShape
from loopsim.scenario.schema import Step
from loopsim.trace import ModelCall, Unusable

OWN_CYCLE = "stuck-repetition/recorded-cycle"
AS_RECORDED = "<as recorded>"  # stands for the text of --finish and --continue
_PLAIN_WORDS = Cue(template="{}", word="")
_SAME_AGENT, _SAME_LOOP = 0.6, 0.2
_PROMPT_SAMPLE = 40
_NOT_THIS_LOOP = (
    "The cassette is not a recording of this target: its prompts and tools are unlike those of the "
    "target's first request. `loopsim replay` shows the difference."
)


class Branching(Engine):
    def __init__(
        self,
        job: Job,
        seed: int,
        recorder: Recorder,
        tools: ToolFaker,
        *,
        parts: Sequence[Part],
        manner: Manner,
        task: str,
        named_tools: Collection[str],
    ) -> None:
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
        super().__init__(replace(job, playbook=playbook), seed, recorder, tools)
        self._job = job
        self._parts = parts
        self._cast_as = partial(
            RecordedAgent, manner=manner, task=task, text_tools=TextTools(named_tools)
        )
        self._by_role: dict[str, RecordedAgent | None] = {}
        self._by_part: dict[int, RecordedAgent] = {}
        self._scripted: Script = self._script
        self._script: Any = _Reworded(self)
        runs: Any = tools.runs
        self._end_fake, runs.end = runs.end, self._end_tool

    def _end_tool(self, plan: ToolPlan, index: int, shape: ResultShape) -> Any:
        if isinstance(plan, RecordedError):
            self._recorder.deliver(index)
            raise error_of(plan.recorded)
        return self._end_fake(plan, index, shape)

    def answer(self, request: Request, chars: int, *, api: str, **options: Any) -> Answer:
        if api == API_TITLE:
            self._give_up(NO_HTTP)
        return super().answer(request, chars, api=api, **options)

    def next_turn(self, request: Request, chars: int, *rest: Any) -> Turn:
        actor, scenario = self._agent_for(request), self._job.scenario
        if actor is None:
            return self._scripted.answer(request, chars, *rest)
        request = replace(request, tools=request.tools or actor.tools)
        turn = Turn(self._scripted.cast.speaker_of(request), "opening", Step.model_construct())
        turn.answer, turn.cost = Reply(usage=Usage(1, 1)), Usage(1, 1)
        if actor.prelude(turn):
            return turn
        turn = self._scripted.answer(request, chars, *rest)
        opens = turn.phase == "opening" and turn.step.is_plain and turn.step.do != "finish"
        if scenario.id == OWN_CYCLE and turn.phase == "cycle":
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
                self._give_up(_NOT_THIS_LOOP)
        return self._by_role[key]

    def _describe(self, record: ModelCall, turn: Turn, request: Request) -> None:
        super()._describe(record, turn, request)
        if isinstance(turn.answer, Reply) and not turn.step.size:
            record.text = turn.answer.text  # all of it, or the rest would pass for the loop's words

    def _give_up(self, message: str) -> None:
        self._recorder.emit(Unusable(message))
        self._recorder.abort("died")


class _Reworded:
    """Takes the script's place."""

    def __init__(self, run: Branching) -> None:
        self.answer = run.next_turn
        self._script = run._scripted

    def __getattr__(self, name: str) -> Any:
        return getattr(self._script, name)
