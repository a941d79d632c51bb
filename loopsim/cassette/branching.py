"""`run --cassette`: a recorded run proposes replies to the control run, and opens each runaway."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from loopsim.cassette.branch_run import recorded_replies
from loopsim.cassette.model import Cassette, CassetteError
from loopsim.cassette.parts import Part, parts_of
from loopsim.cassette.traffic import NO_HTTP
from loopsim.cassette.wording import Wording
from loopsim.engine.job import Job
from loopsim.messages import Reply
from loopsim.model.playbook import Cue
from loopsim.options import Options
from loopsim.scenario.schema import Scenario
from loopsim.suite.jobs import Runner
from loopsim.suite.learning.examples import template_of
from loopsim.suite.learning.explorer import sign_of
from loopsim.suite.options import RECORDED_CYCLE
from loopsim.suite.session import Session
from loopsim.trace import DIRECT_API, Loaded, Trace
from loopsim.verdict.judge import measured
from loopsim.verdict.report import ScenarioResult

_SAME_LOOP = 0.2
_MOST_MOVES = 8
_NOT_THIS_LOOP = (
    "The cassette is not a recording of this target: its prompts and tools are unlike those of the "
    "target's first request. `loopsim replay` shows the difference."
)


class RecordedRunner:
    def __init__(self, runner: Runner, cassette: Cassette, options: Options) -> None:
        self.jobs, self.real_time = runner.jobs, runner.real_time
        self.parts = parts_of(cassette)
        if not self.parts:
            raise CassetteError(
                f"{options.cassette} holds no reply from an API that loopsim speaks."
            )
        recorded_tools = (result.name for result in cassette.tool_results)
        self.tools = {*options.fake_tool, *options.real_tool, *options.tool_result, *recorded_tools}
        self._runner = runner
        self._has_whole_prompts = not cassette.imported

    def run(self, job: Job) -> Trace:
        scenario = job.scenario
        if scenario.id == RECORDED_CYCLE.id or (scenario.opening and scenario.cycle):
            replies = partial(recorded_replies, parts=self.parts, named_tools=self.tools)
            return self._runner.run(replace(job, replies=replies))
        trace = self._runner.run(job)
        if job.report_loaded:  # it is the first
            trace.unusable = trace.unusable or self._mismatch(trace)
        return trace

    def warm(self, loaded: Loaded) -> None:
        self._runner.warm(loaded)

    def _mismatch(self, trace: Trace) -> str | None:
        if any(call.api == DIRECT_API for call in trace.model_calls[:1]):
            return NO_HTTP
        for role in [*trace.roles.values()][: self._has_whole_prompts]:
            forms = role.request, replace(role.request, tools=())  # for tools that are in text
            if max(part.likeness(each) for part in self.parts for each in forms) < _SAME_LOOP:
                return _NOT_THIS_LOOP
        return None


class RecordedSession(Session):
    def __init__(self, runner: Runner, cassette: Cassette, options: Options) -> None:
        recorded = RecordedRunner(runner, cassette, options)
        self._lines = sum(len(part.lines) for part in recorded.parts)
        proposals = _proposals(recorded.parts, recorded.tools, options.task)
        super().__init__(recorded, options, tuple(proposals))

    def play(self, scenario: Scenario, *, brief: bool = False) -> tuple[ScenarioResult, Trace]:
        finished = self.profile.successes[:1]
        is_straight = any(self._lines <= len(run.model_calls) for run in finished)
        if scenario.id == RECORDED_CYCLE.id and self.drivable and is_straight:
            why = "the recorded run never went round its loop"
            return measured(scenario, Trace(), "skip", why), Trace()
        return super().play(scenario, brief=brief)


def _proposals(parts: Sequence[Part], tools: Collection[str], task: str) -> Iterator[Cue]:
    """Each move that the recording shows, with its free text left open."""
    for part in parts:
        wording, sign = Wording.of(part.request, task, tools), sign_of(part.request, task)
        replies = [line.answer for line in part.lines if isinstance(line.answer, Reply)]
        moves = {wording.shape(reply.text): reply.text for reply in replies if not reply.tool_calls}
        for text in [*filter(None, moves.values())][-_MOST_MOVES:]:
            yield Cue(template_of(wording.vary(text, "walnut zeppelin", "words")), sign)
        for call in replies[-1].tool_calls[:1] if replies and part.closes else ():
            with suppress(ValueError, AttributeError):
                yield Cue(tool=call.name, arguments=tuple(json.loads(call.arguments).items()))
