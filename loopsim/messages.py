"""What a loop and a model say to each other, in no provider's dialect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

CHARS_PER_TOKEN = 4
MEDIA_CHARS = 1_000 * CHARS_PER_TOKEN  # about what an image costs, whatever the size of its file

JsonSchema = Mapping[str, Any]


def estimate_tokens(chars: int) -> int:
    return -(-chars // CHARS_PER_TOKEN)


class StopReason(StrEnum):
    """Why a model's turn ended."""

    COMPLETE = "complete"
    TOOL_CALLS = "tool-calls"
    PAUSE = "pause"
    CUT_OFF = "cut-off"
    REFUSAL = "refusal"
    UNKNOWN = "unknown"


class ErrorKind(StrEnum):
    """Why a provider refused a request. Each API has its own status and body for each kind."""

    SERVER = "server"
    OVERLOADED = "overloaded"
    RATE_LIMIT = "rate-limit"
    QUOTA = "quota"
    BUDGET = "budget"  # a gateway's 429, marked as not to be retried
    BAD_KEY = "bad-key"
    CONTEXT_OVERFLOW = "context-overflow"
    INVALID_REQUEST = "invalid-request"
    NOT_FOUND = "not-found"


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str = ""
    parameters: JsonSchema = field(default_factory=lambda: {"type": "object", "properties": {}})


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str = "{}"  # JSON text, because a model can send JSON that does not parse


@dataclass(frozen=True, slots=True)
class Message:
    """One entry of a history. A tool result has the role `tool` and the id of its call."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    is_error: bool = False
    # The provider's own form of an assistant turn, for parts that must go back unchanged.
    native: Any = field(default=None, compare=False, repr=False)
    media: tuple[str, ...] = ()  # a digest of each image, sound or file
    detached: bool = False  # earlier turns were dropped after this one was made

    @property
    def chars(self) -> int:
        calls = sum(len(c.name) + len(c.arguments) for c in self.tool_calls)
        return len(self.text) + calls + MEDIA_CHARS * len(self.media)


@dataclass(frozen=True, slots=True)
class TaskBudget:
    """Anthropic's advisory budget: the model sees it, and nothing enforces it."""

    total: int
    remaining: int | None = None


@dataclass(frozen=True, slots=True)
class Request:
    """One model call, with any history that the provider keeps filled in."""

    messages: Sequence[Message]
    system: str = ""
    tools: Sequence[ToolSpec] = ()  # only those that the client runs
    tool_choice: Literal["auto", "none", "required"] = "auto"
    forced_tool: str | None = None  # set, with tool_choice "required", when one tool is named
    output_schema: JsonSchema | None = None  # plain JSON mode is {"type": "object"}
    model: str = ""
    stream: bool = False
    max_tokens: int | None = None
    task_budget: TaskBudget | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0  # cached tokens included
    output_tokens: int = 0  # reasoning included
    cached_tokens: int = 0  # read from the cache
    cache_write_tokens: int = 0  # written to it; these are in `input_tokens` too
    reasoning_tokens: int = 0

    @property
    def fresh_tokens(self) -> int:
        """The input that the cache had no part in."""
        return self.input_tokens - self.cached_tokens - self.cache_write_tokens

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's turn. `stop` is the provider's label, which can disagree with `tool_calls`."""

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    stop: StopReason = StopReason.COMPLETE
    usage: Usage | None = None
    id: str = ""
    model: str = ""
    native: Any = field(default=None, compare=False, repr=False)
    # A stream repeats the usage so far on each chunk, in the APIs where a chunk can hold it.
    running_totals: bool = field(default=False, compare=False, repr=False)

    def as_message(self) -> Message:
        return Message("assistant", self.text, self.tool_calls, native=self.native)


@dataclass(frozen=True, slots=True)
class Failure:
    """An error reply. An empty `message` stands for the provider's usual wording."""

    kind: ErrorKind
    message: str = ""
    retry_after: float | None = None
    final: bool = False  # the provider said not to try again, whatever the kind

    @property
    def retryable(self) -> bool:
        passing = (ErrorKind.SERVER, ErrorKind.OVERLOADED, ErrorKind.RATE_LIMIT)
        return self.kind in passing and not self.final


class ModelError(Exception):
    """A `Failure`, raised by a model that is called without HTTP."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure

    def __str__(self) -> str:
        return f"{self.failure.kind}: {self.failure.message or 'the provider refused the request'}"
