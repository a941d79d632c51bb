"""One run's fake provider and tools on a real clock, where waiting has a price."""

from __future__ import annotations

import math
from dataclasses import replace

from loopsim.engine.engine import Engine
from loopsim.engine.job import Job
from loopsim.engine.recorder import Recorder
from loopsim.loopback.tools import ServedTools
from loopsim.model.script import GENTLE_SECONDS, MODEL_SECONDS
from loopsim.scenario.schema import Scenario, Step
from loopsim.suite.options import Options
from loopsim.wire import HttpRequest, HttpResponse

BRIEF_RETRY_AFTER = 5  # seconds; a longer one is itself the fault


class RealTimeEngine:
    """Ordinary steps take no time. Only the waits that a scenario spells out are real."""

    def __init__(
        self,
        job: Job,
        options: Options,
        seed: int,
        recorder: Recorder,
        tools: type[ServedTools] = ServedTools,
    ) -> None:
        steps = (*job.scenario.opening, *job.scenario.cycle)
        pauses = {step.tool_seconds or 0.0 for step in steps}
        self.tools = tools(options, seed, recorder, pauses=pauses)
        self._skipped = {MODEL_SECONDS, GENTLE_SECONDS} - {step.seconds for step in steps}
        self._simulation = (job.simulation or Engine)(job, seed, recorder, self.tools)

    def exchange(self, http: HttpRequest) -> HttpResponse:
        response = self._simulation.exchange(http)
        return replace(response, delay=0.0) if response.delay in self._skipped else response


def hurried(response: HttpResponse) -> HttpResponse:
    """An error that tells the client to retry at once, if it was going to retry."""
    headers = dict(response.headers)
    if response.status < 400 or int(headers.get("retry-after", 0)) > BRIEF_RETRY_AFTER:
        return response
    if "retry-after" in headers:
        headers["retry-after"] = "0"
    return replace(response, headers=headers | {"retry-after-ms": "1"})


def seconds_of_waiting(scenario: Scenario) -> float:
    """The real time that it takes to play each step as written, and the cycle once."""
    return sum(step.times * _wait_of(step) for step in (*scenario.opening, *scenario.cycle))


def _wait_of(step: Step) -> float:
    hangs = (step.do == "hang" and step.seconds is None) or (
        step.result == "hang" and not step.tool_seconds
    )
    if hangs or step.stream not in (None, "close-early", "error"):
        return math.inf
    retry_after = step.retry_after or 0
    told_to_wait = retry_after if retry_after > BRIEF_RETRY_AFTER else 0
    return (step.seconds or 0) + (step.tool_seconds or 0) + told_to_wait
