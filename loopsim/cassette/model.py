"""A cassette in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from loopsim.cassette.delta import StoredBody
from loopsim.errors import UsageError
from loopsim.messages import Failure, Message, Reply, Request
from loopsim.wire import HttpRequest

FORMAT_VERSION = 1
# Follows each complete entry, so that the torn end of a killed recording can be told and dropped.
ENTRY_END = "#-\n"
Unanswered = Literal["timeout", "dropped"]
# How a tool's result is written down. fake: the text from which a fake tool built it.
Form = Literal["text", "python", "json", "fake", "unfinished"]
FORMATS = (
    "loopsim reads its own and vcrpy's cassettes; OpenTelemetry GenAI and OpenInference spans as "
    "OTLP, Jaeger or Tempo JSON; Langfuse exports; LangSmith runs; ATIF; Claude Code logs; and a "
    "JSON or JSON Lines list of chat messages."
)
NO_CONTENT = (
    "The export holds no message content. To include it, set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY for OpenTelemetry, or unset "
    "OPENINFERENCE_HIDE_INPUTS, LANGSMITH_HIDE_INPUTS and their _OUTPUTS twins, or turn on your "
    "framework's option to trace content."
)


class CassetteError(UsageError):
    """A cassette cannot be read or written."""


@dataclass(frozen=True, slots=True)
class Exchange:
    """One request and its reply. Header names are in lower case; bodies are not compressed."""

    method: str
    url: str
    request_headers: Mapping[str, str]
    request_body: StoredBody = field(repr=False)
    status: int
    headers: Mapping[str, str]
    body: bytes = field(repr=False)
    started: float | None = None  # seconds since the run began; only loopsim records timings
    seconds: float | None = None  # until the last byte of the reply
    unanswered: Unanswered | None = None  # the status and body then only stand in for a reply
    within: str | None = None  # the real tool that sent it

    @property
    def request(self) -> HttpRequest:
        return HttpRequest(self.method, self.url, self.request_headers, self.request_body.read())


@dataclass(frozen=True, slots=True)
class ToolResult:
    name: str
    arguments: str
    result: str
    is_error: bool = False
    started: float | None = None
    seconds: float | None = None
    form: Form = "text"
    type: str | None = None  # module:name of the error's class, or of the result's
    error_args: str | None = None  # as JSON, where the error carries data and not a message


@dataclass(slots=True)
class Turn:
    """One model call in no provider's dialect, whether it was recorded or imported."""

    request: Request  # of its history, only the opening, the last reply and what followed that
    reply: Reply
    failure: Failure | None = None
    started: float | None = None
    seconds: float | None = None
    unanswered: Unanswered | None = None
    # What came back for each tool call or, where there is none, for the reply itself.
    answers: list[Message | None] = field(default_factory=list)
    api: str = ""
    url: str | None = None
    label: str = ""  # the provider's own word for why the turn ended
    agent: str = ""  # its name, where an export gives one


@dataclass(frozen=True, slots=True)
class RunFacts:
    """How the recorded run was started, by the names of the options."""

    task: str
    arg: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    fake_tools: Sequence[str] = ()  # the names given to --fake-tool
    # What else decides the run, such as --real-tool, for `record --update`.
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def start(self) -> dict[str, Any]:
        """The options that a replay takes over. None of them opens the seal."""
        own = {name: self.options[name] for name in ("env", "endpoint") if name in self.options}
        return {"task": self.task, "arg": self.arg, "seed": self.seed, **own}


@dataclass(frozen=True, slots=True)
class Cassette:
    exchanges: Sequence[Exchange]
    tool_results: Sequence[ToolResult] = ()
    recorded_at: datetime | None = None
    synthetic: bool = False  # no real provider made it
    interrupted: bool = False  # the recording was cut short, so the run may have gone further
    run: RunFacts | None = None
    ending: str | None = None  # such as "returned" or "raised TimeoutError"
    imported: str | None = None  # the format of the export that it came from
    id: str = ""  # of the trace in that export
    turns: Sequence[Turn] = ()  # all that an import holds; its exchanges are made from these
    has_content: bool = True  # False if the export left the messages out
