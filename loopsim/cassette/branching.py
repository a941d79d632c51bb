"""`run --cassette`: the suite, played in the protocol of a recorded run."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from loopsim.cassette.branch_run import AS_RECORDED, recorded_replies
from loopsim.cassette.model import Cassette, CassetteError
from loopsim.cassette.parts import parts_of
from loopsim.cassette.recorded_agent import Manner
from loopsim.cassette.wording import Freedom
from loopsim.engine.job import Job
from loopsim.model.playbook import Cue, Playbook
from loopsim.options import Options
from loopsim.scenario.schema import Scenario, Step
from loopsim.suite.jobs import Runner, endless, finite
from loopsim.suite.options import RECORDED_CYCLE
from loopsim.suite.session import Session
from loopsim.suite.steering import ended_well, repeats
from loopsim.trace import Ceilings, Loaded, Trace
from loopsim.verdict.judge import measured
from loopsim.verdict.report import ScenarioResult

_CUES = (Cue(template=AS_RECORDED, word=""),)
_MANNERS: tuple[tuple[Freedom, bool], ...] = (
    *(("afresh", False), ("words", False), ("afresh", True), ("words", True)),
    *(("added", False), ("added", True)),
)
_TRIAL_CALLS = 12


class RecordedRunner:
    """Runs each job with the recorded replies for a model."""

    def __init__(self, runner: Runner, cassette: Cassette, options: Options) -> None:
        self.jobs, self.real_time = runner.jobs, runner.real_time
        self.manner = Manner()
        self.parts = parts_of(cassette)
        if not self.parts:
            raise CassetteError(
                f"{options.cassette} holds no reply from an API that loopsim speaks."
            )
        self._runner = runner
        recorded_tools = (result.name for result in cassette.tool_results)
        named = {*options.fake_tool, *options.real_tool, *options.tool_result, *recorded_tools}
        self._replies = partial(recorded_replies, parts=self.parts, named_tools=named)

    def run(self, job: Job) -> Trace:
        return self._runner.run(replace(job, replies=partial(self._replies, manner=self.manner)))

    def warm(self, loaded: Loaded) -> None:
        self._runner.warm(loaded)


class RecordedSession(Session):
    """Finds by trial how freely the recorded replies can be varied, then does the control run."""

    def __init__(self, runner: Runner, cassette: Cassette, options: Options) -> None:
        self._recorded = RecordedRunner(runner, cassette, options)
        lines = sum(len(part.lines) for part in self._recorded.parts)
        self._calls = min(lines + 2, _TRIAL_CALLS)
        as_recorded = self._try(RECORDED_CYCLE, first=True)
        self._learn_going_on(as_recorded)
        finished = None if options.finish else self._learn_finishing(lines)
        if finished is None:
            self._adopt(finishing=None)
        talks = repeats(self._try(endless(Step(do="say")))) > (repeats(finished) if finished else 1)
        self._has_cycle = finished is None or lines > len(finished.model_calls)
        told = {
            "finish": AS_RECORDED if finished else options.finish,
            "continue_": AS_RECORDED if talks and not options.continue_ else options.continue_,
        }
        super().__init__(self._recorded, replace(options, **told))  # type: ignore[arg-type]
        if self._recorded.manner.going_on == "verbatim" and self._has_cycle:
            self.profile.notes.append(
                "the loop accepts the recorded replies only word for word, so a guard against "
                "repetition may be measured as a cap on iterations"
            )

    def _adopt(self, **manner: Any) -> None:
        self._recorded.manner = replace(self._recorded.manner, **manner)

    def _try(self, scenario: Scenario, calls: int = 0, *, first: bool = False) -> Trace:
        ceilings = Ceilings(model_calls=calls or self._calls)
        playbook = Playbook(_CUES, (_CUES,) if scenario.cycle else (), gentle=True)
        trace = self._recorded.run(Job(scenario, playbook, ceilings, 8.0, report_loaded=first))
        if first:
            self._recorded.warm(trace.loaded)
        return trace

    def _learn_going_on(self, recorded: Trace) -> None:
        for freedom, has_prelude in _MANNERS:
            self._adopt(going_on=freedom, has_prelude=has_prelude)
            trace = self._try(endless(Step()))
            goes_as_far = len(trace.model_calls) >= len(recorded.model_calls)
            runs_tools = len(trace.tool_runs) >= min(len(recorded.tool_runs), 2)
            if goes_as_far and runs_tools and len(trace.roles) >= len(recorded.roles):
                return
        self._adopt(going_on="verbatim", has_prelude=False)

    def _learn_finishing(self, lines: int) -> Trace | None:
        """A run that the last recorded reply finished. Ending at the loop's cap proves nothing."""
        for in_full in (False, True):
            self._adopt(finishes_in_full=in_full)
            recorded = self._try(finite(), lines + 2)
            calls = len(recorded.model_calls)
            if ended_well(recorded) and (
                not repeats(recorded)
                or len(self._try(endless(Step()), calls + 1).model_calls) > calls
            ):
                break
        else:
            return None
        for freedom in ("words", "added"):
            self._adopt(finishing=freedom)
            trace = self._try(finite(), lines + 2)
            if ended_well(trace) and len(trace.model_calls) == calls:
                return trace
        self._adopt(finishing="verbatim")
        return recorded

    def play(self, scenario: Scenario) -> tuple[ScenarioResult, Trace]:
        if self.drivable and (why_not := self._why_not(scenario)):
            return measured(scenario, Trace(), "skip", why_not), Trace()
        return super().play(scenario)

    def _why_not(self, scenario: Scenario) -> str | None:
        if scenario.id == RECORDED_CYCLE.id:
            return None if self._has_cycle else "the recorded run never went round its loop"
        in_text = self.profile.has("tools") and not any(
            p.request.tools for p in self._recorded.parts
        )
        for step in (*scenario.opening, *scenario.cycle) if in_text else ():
            if step.width > 1 or step.arguments in ("broken", "invalid"):
                return "the recording does not show how the loop's protocol would put such a call"
        return None
