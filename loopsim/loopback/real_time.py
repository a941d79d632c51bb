"""One run's fake provider and tools on a real clock, where waiting has a price."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from loopsim.engine.engine import Engine
from loopsim.engine.job import Job
from loopsim.engine.recorder import Recorder
from loopsim.loopback.tools import ServedTools
from loopsim.loopback.waits import BRIEF_RETRY_AFTER
from loopsim.model.script import GENTLE_SECONDS, MODEL_SECONDS
from loopsim.options import Options
from loopsim.wire import HttpRequest, HttpResponse


class RealTimeEngine(Engine[ServedTools]):
    """Ordinary steps take no time. Only the waits that a scenario spells out are real."""

    def __init__(
        self, job: Job, options: Options, recorder: Recorder, host: type[ServedTools] = ServedTools
    ) -> None:
        steps = (*job.scenario.opening, *job.scenario.cycle)
        pauses = {step.tool_seconds or 0.0 for step in steps}
        super().__init__(job, options, recorder, partial(host, options, pauses))
        self._skipped = {MODEL_SECONDS, GENTLE_SECONDS} - {step.seconds for step in steps}

    def exchange(self, http: HttpRequest) -> HttpResponse:
        response = self.replies.exchange(http)
        return replace(response, delay=0.0) if response.delay in self._skipped else response


def hurried(response: HttpResponse) -> HttpResponse:
    """An error that tells the client to retry at once, if it was going to retry."""
    headers = dict(response.headers)
    if response.status < 400 or int(headers.get("retry-after", 0)) > BRIEF_RETRY_AFTER:
        return response
    if "retry-after" in headers:
        headers["retry-after"] = "0"
    return replace(response, headers=headers | {"retry-after-ms": "1"})
