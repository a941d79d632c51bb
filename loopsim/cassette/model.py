"""A cassette in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from loopsim.cassette.delta import StoredBody
from loopsim.errors import UsageError
from loopsim.wire import HttpRequest

FORMAT_VERSION = 1
# Follows each complete entry, so that the torn end of a killed recording can be told and dropped.
ENTRY_END = "#-\n"
Unanswered = Literal["timeout", "dropped"]
# How a tool's result is written down. fake: the text from which a fake tool built it.
Form = Literal["text", "python", "json", "fake", "unfinished"]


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


@dataclass(frozen=True, slots=True)
class RunFacts:
    """How the recorded run was started, by the names of the options."""

    task: str
    arg: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    fake_tools: Sequence[str] = ()  # the names given to --fake-tool


@dataclass(frozen=True, slots=True)
class Cassette:
    exchanges: Sequence[Exchange]
    tool_results: Sequence[ToolResult] = ()
    recorded_at: datetime | None = None
    synthetic: bool = False  # no real provider made it
    interrupted: bool = False  # the recording was cut short, so the run may have gone further
    run: RunFacts | None = None
    ending: str | None = None  # such as "returned" or "raised TimeoutError"
