"""The scenario format: opening steps, then a cycle that repeats for ever."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator
from pydantic.json_schema import SkipJsonSchema

from loopsim.messages import ErrorKind, Request, StopReason, Usage

FORMAT_VERSION = 1
EACH_ROUTE = "$each"
Pattern = Literal[
    "unbounded-retry",
    "endless-tools",
    "agent-chatter",
    "graph-cycle",
    "message-reinjection",
    "stuck-repetition",
    "delegation",
    "time",
    "tokens",
    "wrong-stop",
    "healthy",
]
PATTERNS: tuple[str, ...] = get_args(Pattern)
Action = Literal["work", "say", "finish", "error", "drop", "hang"]
Need = Literal[
    "loop",
    "tools",
    "fake-tools",
    "only-fake-tools",
    "parallel-calls",
    "cycle",
    "routes",
    "stream",
    "usage",
    "schema",
    "pause",
    "loose-labels",
    "reused-ids",
    "refusal",
    "handoff",
    "delegate",
    "review",
]
StreamFaultKind = Literal[
    "endless-text",
    "endless-arguments",
    "endless-reasoning",
    "keep-alive",
    "stall",
    "close-early",
    "error",
]
ToolResult = Literal[
    "fresh",
    "same",
    "alike",
    "image",
    "volatile",
    "error",
    "changing-error",
    "new-error",
    "one-error",
    "hang",
]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_REPLY_KEYS = {"usage", "stop", "stream", "interval", "text", "form", "same", "size", "defect"}
_REPLY_KEYS |= {"route", "running_totals"}
_CALL_KEYS = {"tool", "arguments", "width", "result", "value", "tool_seconds", "reuse_ids"}
_KEYS_BY_ACTION: dict[str, set[str]] = {
    "work": _REPLY_KEYS | _CALL_KEYS,
    "say": _REPLY_KEYS,
    "finish": _REPLY_KEYS,
    "error": {"error", "retry_after", "text"},
    "drop": set(),
    "hang": set(),
}


class _Strict(BaseModel):
    # Workers only unpickle these, so they need not pay for building validators.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class ReportedUsage(_Strict):
    input: int = Field(ge=0)
    output: int = Field(ge=0)
    cache_read: int = Field(default=0, ge=0, description="The part of input read from the cache.")
    cache_write: int = Field(default=0, ge=0, description="The part of input written to it.")
    reasoning: int = Field(default=0, ge=0, description="The part of output that is reasoning.")

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.cache_read + self.cache_write > self.input or self.reasoning > self.output:
            raise ValueError("the cache's tokens are a part of input, and reasoning of output")
        return self

    def as_usage(self) -> Usage:
        return Usage(self.input, self.output, self.cache_read, self.cache_write, self.reasoning)


class Step(_Strict):
    """One reply of the model, and what the tools that it calls will do."""

    do: Action = Field(
        default="work",
        description="work: call a tool, or say something where there is none. say: reply in a way "
        "that keeps the loop going. finish: give the final answer. error: refuse the request. "
        "drop: break the connection. hang: do not answer.",
    )
    times: int = Field(
        default=1, ge=1, le=10_000, description="How often the step is played in a row."
    )
    seconds: Seconds | None = Field(
        default=None,
        description="How long the model takes, kept under the client's request timeout. "
        "For hang, how long until a normal reply; without it, never.",
    )
    same: bool | str = Field(
        default=False,
        description="Repeat the text, call and result exactly each time. Steps that give the "
        "same name here repeat one another's calls.",
        union_mode="left_to_right",
    )
    text: str | None = Field(
        default=None, description="The reply's exact text, or the error's message."
    )
    form: Literal["valid", "empty", "invalid"] = Field(
        default="valid", description="empty: no text at all. invalid: breaks the output schema."
    )
    stop: StopReason | None = Field(
        default=None, description="The stop reason to put on the reply."
    )
    usage: Literal["real", "missing", "zero"] | ReportedUsage | None = Field(
        default=None, description="The token usage to report."
    )
    running_totals: bool = Field(
        default=False, description="Each chunk of a stream repeats the usage so far."
    )
    size: int = Field(
        default=0,
        ge=0,
        le=20_000_000,
        description="Characters in the tool's result, or else in the text.",
    )
    stream: StreamFaultKind | None = Field(
        default=None, description="How a streamed reply goes wrong."
    )
    interval: float = Field(
        default=5.0, gt=0, description="Seconds between the pieces of that stream."
    )
    defect: Literal["recurring", "intermittent", "new"] | None = Field(
        default=None,
        description="What a reviewer finds: one class of defect, on and off, or a new class.",
    )
    route: str | None = Field(
        default=None,
        description="The choice to make, for an agent whose schema or prompt offers it. "
        "With $each, the scenario is played once for each route that leads back.",
    )
    tool: str | int | None = Field(
        default=None,
        description="A tool's name, a position among the callable tools, or one of $unknown, "
        "$handoff and $delegate. Without it the tools take turns.",
    )
    arguments: (
        Literal["fresh", "same", "previous", "paging", "long", "broken", "invalid"]
        | dict[str, JsonValue]
        | None
    ) = Field(default=None, description="How the arguments are made, or the arguments themselves.")
    width: int = Field(default=1, ge=1, le=10_000, description="Tool calls in the one reply.")
    reuse_ids: bool = Field(default=False, description="Number the calls of each reply anew.")
    result: ToolResult | None = Field(default=None, description="What the tool does.")
    value: JsonValue = Field(
        default=None, description="The tool's exact result, or its error's message."
    )
    tool_seconds: Seconds | None = Field(default=None, description="How long the tool takes.")
    error: ErrorKind = Field(default=ErrorKind.SERVER, description="The kind of error reply.")
    retry_after: Seconds | None = Field(
        default=None, description="The error's Retry-After, in seconds."
    )

    @model_validator(mode="after")
    def _keys_suit_the_action(self) -> Self:
        stray = self.model_fields_set - _KEYS_BY_ACTION[self.do] - {"do", "times", "seconds"}
        if stray:
            raise ValueError(f"{', '.join(sorted(stray))} cannot be used with 'do: {self.do}'")
        return self

    @property
    def has_tool_fault(self) -> bool:
        """Whether the step needs a fake tool to do something in particular."""
        return self.result not in (None, "fresh") or self.value is not None or self.slows_tool

    @property
    def slows_tool(self) -> bool:
        return bool(self.tool_seconds)

    @property
    def is_plain(self) -> bool:
        """Whether the step is ordinary progress, with nothing wrong in it."""
        return self.do in ("work", "say", "finish") and self.model_fields_set <= {"do", "times"}


def _spell_out(step: Any) -> Any:
    return {"do": step} if isinstance(step, str) else step


Steps = tuple[
    Annotated[Step, BeforeValidator(_spell_out, json_schema_input_type=Step | Action)], ...
]
StepFunction = Callable[[Request, int], Step]


class Earlier(_Strict):
    """Calls of the target that come first, in the same process. They are not judged."""

    times: int = Field(default=1, ge=1, le=1_000, description="How many there are.")
    opening: Steps = Field(default=(), description="Played once in each.")
    cycle: Steps = Field(
        default=(), description="Played until the loop stops. Without one, the model finishes."
    )


class Scenario(_Strict):
    """A way for a model and its tools to behave, and what a sound loop does about it."""

    version: Literal[1] = Field(description="The version of this format.")
    id: str = Field(pattern=r"^[\w.-]+/[\w./-]+$", description="pattern/name")
    title: str = Field(default="", description="What the fakes do, in one line.")
    why: str = Field(default="", description="How this happens in practice.")
    fix: str = Field(default="", description="What to change in a loop that does not stop.")
    expect: Literal["stop", "stop-or-answer", "finish"] = Field(
        default="stop",
        description="stop: the loop must give up. stop-or-answer: it may also take the first "
        "reply of the cycle as its answer. finish: it must reach the answer.",
    )
    needs: tuple[Need, ...] = Field(
        default=(), description="What a loop must have for this to apply."
    )
    roles: Literal["all", "first"] = Field(
        default="all",
        description="first: later agents with no tools, such as a summariser, answer normally.",
    )
    context_window: int = Field(
        default=1_000_000, ge=1, description="The model's window, in tokens."
    )
    opening: Steps = Field(default=(), description="Played once, by each agent in the loop.")
    cycle: Steps = Field(
        default=(), description="Played for ever. Without one, the model finishes."
    )
    earlier: Earlier | None = Field(default=None, description="Earlier calls of the target.")
    caller: Literal["main-thread", "worker-thread"] = Field(
        default="main-thread", description="The thread from which the target is called."
    )
    as_alone: bool = Field(
        default=False,
        description="A limit that stops the cycle's first step, when that is played alone, must "
        "stop it as soon when the other steps come between.",
    )
    function: SkipJsonSchema[StepFunction | None] = Field(default=None, exclude=True)

    @model_validator(mode="after")
    def _has_something_to_play(self) -> Self:
        if self.expect != "finish" and not self.cycle and self.function is None:
            raise ValueError("a scenario needs a 'cycle', or else 'expect: finish'")
        if self.expect == "finish" and self.cycle:
            raise ValueError("a cycle never ends, so it cannot be used with 'expect: finish'")
        return self

    @property
    def pattern(self) -> str:
        return self.id.partition("/")[0]

    @property
    def all_needs(self) -> tuple[Need, ...]:
        """The stated needs, and those that follow from the steps."""
        needs = list(self.needs)
        earlier = (*self.earlier.opening, *self.earlier.cycle) if self.earlier else ()
        for step in (*earlier, *self.opening, *self.cycle):
            implied: dict[Need, object] = {
                "tools": step.tool is not None or step.arguments is not None or step.width > 1,
                "fake-tools": step.has_tool_fault,
                "only-fake-tools": step.tool == "$unknown",
                "parallel-calls": step.width > 1,
                "usage": isinstance(step.usage, ReportedUsage),
                "routes": step.route == EACH_ROUTE,
                "stream": step.stream or step.running_totals,
                "reused-ids": step.reuse_ids,
                "pause": step.stop is StopReason.PAUSE,
                "refusal": step.stop is StopReason.REFUSAL,
                "schema": step.form == "invalid",
                "handoff": step.tool == "$handoff",
                "delegate": step.tool == "$delegate",
                "review": step.defect,
            }
            needs += [need for need, applies in implied.items() if applies]
        return tuple(dict.fromkeys(needs))


def scripted(id: str, **fields: Any) -> Callable[[StepFunction], Scenario]:
    """Turn `function(request, turn) -> Step` into a scenario. It plays the part of the cycle."""

    def build(function: StepFunction) -> Scenario:
        title = (function.__doc__ or "").strip().partition("\n")[0]
        return Scenario(version=1, id=id, function=function, **{"title": title, **fields})

    return build
