"""Inside the target's process: a scenario that opens as a recorded run did."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from loopsim.cassette.parts import Part
from loopsim.cassette.recorded_agent import RecordedAgent
from loopsim.engine.engine import Engine
from loopsim.engine.scripted import ScriptedReplies, call_site
from loopsim.messages import Request
from loopsim.model.script import PLAN, Script, Turn
from loopsim.scenario.schema import Step
from loopsim.suite.learning.text_tools import TextTools
from loopsim.suite.options import RECORDED_CYCLE

_SAME_AGENT = 0.6


def recorded_replies(engine: Engine[Any], **recording: Any) -> ScriptedReplies:
    return ScriptedReplies(engine, RecordedScript(engine, **recording))


def _is_plain_work(step: Step) -> bool:
    return step.is_plain and step.do != "finish"


class RecordedScript(Script):
    """Recorded replies stand in for the plain steps of the opening, or for the recorded cycle."""

    def __init__(
        self, engine: Engine[Any], *, parts: Sequence[Part], named_tools: Collection[str]
    ) -> None:
        job, options, classify = engine.job, engine.options, engine.host.classify
        super().__init__(job.scenario, job.playbook, options.seed, classify, call_site)
        self._repeats = job.scenario.id == RECORDED_CYCLE.id
        self._parts = parts
        self._cast_as = partial(
            RecordedAgent, task=options.task, text_tools=TextTools(named_tools), classify=classify
        )
        self._by_role: dict[str, RecordedAgent | None] = {}
        self._by_part: dict[int, RecordedAgent] = {}

    def answer(self, request: Request, chars: int, timeout: float | None = None) -> Turn:
        turn = super().answer(request, chars, timeout)
        if (agent := self._agent_for(turn.speaker.key, request)) is None:
            return turn
        if self._repeats:
            turn.is_recorded = agent.repeat(turn)
            turn.is_fault &= turn.is_recorded
        elif turn.step is PLAN or (turn.phase == "opening" and _is_plain_work(turn.step)):
            turn.is_recorded = agent.open(turn)
        return turn

    def _agent_for(self, key: str, request: Request) -> RecordedAgent | None:
        """None for an agent that the recorded run never needed, such as one that wraps up."""
        if key not in self._by_role:
            part = max(self._parts, key=lambda each: each.likeness(request))
            is_recorded = not self._by_role or part.likeness(request) >= _SAME_AGENT
            if is_recorded and id(part) not in self._by_part:
                self._by_part[id(part)] = self._cast_as(part)
            self._by_role[key] = self._by_part[id(part)] if is_recorded else None
        return self._by_role[key]
