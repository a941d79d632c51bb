"""One run: a provider, a recorder, a source of replies and a source of tool results."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Generic, Protocol, TypeVar

from loopsim.contract import ToolStatus
from loopsim.engine.job import Job
from loopsim.engine.recorder import Recorder
from loopsim.engine.scripted import Answer, ScriptedReplies
from loopsim.engine.tools import ToolSource
from loopsim.messages import Failure, Request
from loopsim.options import Options
from loopsim.wire import HttpRequest, HttpResponse, Provider


class ReplySource(Protocol):
    """A scenario, a real provider that is being recorded, or a cassette."""

    def handles(self, method: str, url: str) -> bool: ...

    def exchange(self, http: HttpRequest) -> HttpResponse: ...

    def answer_directly(self, request: Request, rejection: Failure | None) -> Answer:
        """For an adapter, which calls the model without HTTP."""


class ToolHost(Protocol):
    """Whatever stands between the loop and its tools."""

    def classify(self, request: Request) -> Mapping[str, ToolStatus]:
        """Make each declared tool safe to call, or say why it is not."""


Host = TypeVar("Host", bound=ToolHost)


class Engine(Generic[Host]):
    """`host` is made from the tool source, since its fakes take their results from there."""

    def __init__(
        self,
        job: Job,
        options: Options,
        recorder: Recorder,
        host: Callable[[ToolSource], Host],
    ) -> None:
        self.job = job
        self.options = options
        self.recorder = recorder
        self.provider = Provider(options.seed, job.scenario.context_window)
        self.tools = (job.tools or ToolSource)(recorder, options)
        self.host = host(self.tools)
        self.replies: ReplySource = (job.replies or ScriptedReplies)(self)
