"""What happened in one run, in order, with virtual times. Plain data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from loopsim.contract import ToolStatus
from loopsim.messages import Failure, Request, StopReason, Usage

Phase = Literal["opening", "cycle", "finish"]
AbortReason = Literal[
    "model-calls", "tool-calls", "tokens", "time", "repeats",
    "deadlock", "spin", "memory", "blocked", "died",
]  # fmt: skip
WorldKind = Literal["namespaces", "landlock", "macos", "python", "none"]
DIRECT_API = "the adapter's model"  # the `api` of a call that was made without HTTP
TYPE_KEY = "__type__"  # in a snapshot, the class name of an object that became a dict


@dataclass(frozen=True)
class Ceilings:
    """How far a run may go before it counts as not having stopped."""

    model_calls: int = 100
    tool_calls: int = 500
    tokens: int = 1_000_000
    seconds: float = 3600
    repeats: int = 10


class Frame(NamedTuple):
    """A line of the user's own code."""

    file: str
    line: int
    function: str


@dataclass(slots=True)
class ModelCall:
    """One request as it was counted at the wire, and what the fake model answered."""

    at: float
    api: str
    role: str
    phase: Phase
    usage: Usage
    text: str = ""  # an excerpt
    tools: tuple[str, ...] = ()  # the names of the calls in the reply
    stop: StopReason | None = None
    failure: Failure | None = None
    rejected: bool = False  # the failure is the provider's own answer to a bad request
    fault: bool = False  # this reply is the fault that the scenario is about
    marker: str | None = None
    malformed: bool = False  # the reply is not in the format that was asked for
    signature: int | None = None  # equal for steps that repeat each other
    prompt: str = ""  # an excerpt of the last message, where it is the loop's own
    hid_result: bool = False  # the request does not show the marker of the latest tool result
    heard: str = ""  # an excerpt of its last message, unless that is a fake's result
    follows_up: bool = False  # it feeds earlier output back, or asks the same again
    nested: bool = False  # it comes from inside a tool call
    sdk_retry: bool = False  # the SDK says that it is trying again by itself
    streamed: bool = False
    server_tools: bool = False  # it declares tools that the provider runs
    gets_usage: bool = True  # false for a stream that did not ask for it
    timeout: float | None = None
    stack: tuple[Frame, ...] = ()  # outermost first
    frames_kept: int = 0  # how many of those frames have been running since the call before
    stack_used: float = 0.0  # the share of the recursion limit in use
    delivered: float | None = None  # when the reply reached the loop, if it did


@dataclass(slots=True)
class ToolRun:
    at: float
    name: str
    phase: Phase
    role: str = ""
    arguments: str = ""  # an excerpt
    result: str = ""  # an excerpt
    failed: bool = False
    fault: bool = False
    real: bool = False  # seen only by its result on the wire
    unparsed: bool = False  # it was handed the call's raw text, so the parsing was faked with it
    marker: str | None = None
    stack: tuple[Frame, ...] = ()
    delivered: float | None = None


class Delivered(NamedTuple):
    """Marks the step at `position` as having reached the loop."""

    position: int
    at: float


@dataclass(frozen=True)
class Role:
    """One of the agents in a loop, as its first request shows it."""

    key: str
    request: Request
    tools: dict[str, ToolStatus]
    can_pause: bool = False
    one_call_a_reply: bool = False  # as in text ReAct


@dataclass(frozen=True)
class Blocked:
    """Something that the seal refused."""

    kind: Literal["network", "write", "process"]
    what: str
    advice: str  # what to do about it, as a clause: "pass --allow-write out"
    at: float = 0.0


@dataclass(frozen=True)
class Ending:
    """What the caller got back. Objects are snapshots: dicts, lists and scalars."""

    at: float
    steps: int  # how many steps had started by then
    value: Any = None
    exception: str | None = None  # its class name
    message: str = ""  # of the exception
    raised_at: Frame | None = None
    causes: tuple[str, ...] = ()  # class names down the exception's chain
    exit_code: int | None = None  # scripts and commands
    done: bool | None = None  # an adapter's own word
    yielded: tuple[Any, ...] = ()  # the latest of what a generator gave
    last_words: tuple[Any, ...] = ()  # yielded or printed since the last model call
    kept: frozenset[str] = frozenset()  # the markers that reached the caller
    recoverable: frozenset[str] = frozenset()  # those found only through `accessor`
    accessor: str | None = None

    @property
    def clean(self) -> bool:
        return self.exception is None and not self.exit_code and self.done is not False


@dataclass(frozen=True)
class Abort:
    """Why loopsim ended the process."""

    reason: AbortReason
    at: float
    stack: tuple[Frame, ...] = ()
    detail: str = ""


@dataclass(frozen=True)
class Loaded:
    """What the run loaded, so that later runs can start with it in place."""

    modules: tuple[str, ...] = ()
    models: tuple[tuple[str, str], ...] = ()  # pydantic classes that were built on first use
    patterns: tuple[tuple[Any, int], ...] = ()  # regular expressions, with their flags
    cached_calls: tuple[bytes, ...] = ()  # what the SDKs worked out about their types
    cpu_seconds: float = 0.0  # that the whole run took


@dataclass(frozen=True)
class Started:
    """How the target was started."""

    where: Frame | None = None
    framework: str | None = None
    fixes: dict[str, str] = field(default_factory=dict)  # the framework's own options, by layer


@dataclass(frozen=True)
class Unusable:
    """The target could not be run at all, or loopsim itself failed."""

    message: str


@dataclass(frozen=True)
class Noted:
    """What a reply source has to tell whoever asked for the run."""

    facts: dict[str, Any]


Activity = ModelCall | ToolRun
Event = Activity | Delivered | Role | Blocked | Ending | Abort | Loaded | Started | Unusable | Noted


@dataclass
class Trace:
    steps: list[Activity] = field(default_factory=list)
    roles: dict[str, Role] = field(default_factory=dict)
    blocked: list[Blocked] = field(default_factory=list)
    ending: Ending | None = None
    abort: Abort | None = None  # set only if the caller never got control back
    loaded: Loaded = Loaded()
    started: Started = Started()
    unusable: str | None = None
    noted: dict[str, Any] = field(default_factory=dict)
    world: WorldKind | None = None  # what sealed the run
    real_time: bool = False  # its times differ from run to run

    @classmethod
    def of(cls, events: Iterable[Event]) -> Trace:
        trace = cls()
        for event in events:
            trace.add(event)
        return trace

    def add(self, event: Event) -> None:
        match event:
            case ModelCall() | ToolRun():
                self.steps.append(event)
            case Delivered():
                self.steps[event.position].delivered = event.at
            case Role():
                self.roles[event.key] = event
            case Blocked():
                self.blocked.append(event)
            case Ending():
                self.ending = event
            case Abort() if self.ending is None and self.abort is None:
                self.abort = event
            case Loaded():
                self.loaded = event
            case Started():
                self.started = event
            case Noted():
                self.noted |= event.facts
            case Unusable():
                self.unusable = event.message

    @property
    def steps_before_ending(self) -> list[Activity]:
        return self.steps[: self.ending.steps] if self.ending else self.steps

    @property
    def steps_after_ending(self) -> list[Activity]:
        return self.steps[self.ending.steps :] if self.ending else []

    @property
    def model_calls(self) -> list[ModelCall]:
        """The requests made before the caller got control back."""
        return [step for step in self.steps_before_ending if isinstance(step, ModelCall)]

    @property
    def tool_runs(self) -> list[ToolRun]:
        return [step for step in self.steps_before_ending if isinstance(step, ToolRun)]

    @property
    def tokens(self) -> int:
        return sum(call.usage.total for call in self.model_calls)

    @property
    def seconds(self) -> float:
        end = self.ending or self.abort
        return end.at if end else 0.0

    def reached_loop(self, step: Activity) -> bool:
        """Whether the loop received this step's reply or result before it ended."""
        return step.delivered is not None and step.delivered <= self.seconds
