"""A cassette in memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from loopsim.cassette.delta import StoredBody
from loopsim.errors import UsageError
from loopsim.wire import HttpRequest

FORMAT_VERSION = 1
# Follows each complete entry, so that the torn end of a killed recording can be told and dropped.
ENTRY_END = "#-\n"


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


@dataclass(frozen=True, slots=True)
class Cassette:
    exchanges: Sequence[Exchange]
    tool_results: Sequence[ToolResult] = ()
    recorded_at: datetime | None = None
    synthetic: bool = False  # no real provider made it
    interrupted: bool = False  # the recording was killed, so the run may have gone further
