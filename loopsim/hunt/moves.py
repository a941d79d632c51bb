"""What the hunt builds scenarios from: each fault of the format, and the loop's own choices."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from loopsim.messages import ErrorKind, StopReason
from loopsim.scenario.schema import Need, Step, StreamFaultKind
from loopsim.suite.choices import Choice, route_choices, tool_choices
from loopsim.suite.profile import Profile

Goal = Literal["calls", "tokens", "time"]
GOALS: tuple[Goal, ...] = get_args(Goal)


@dataclass(frozen=True)
class Move:
    """A step, with what the search must know about it. Its title tells it from all others."""

    title: str
    keys: dict[str, Any] = field(compare=False)
    goal: Goal = field(default="calls", compare=False)  # what it uses up fastest
    needs: tuple[Need, ...] = field(default=(), compare=False)
    may_answer: bool = field(default=False, compare=False)  # a sound loop may finish on it
    is_choice: bool = field(default=False, compare=False)  # one of the loop's own tools or routes
    times: int = 1

    def __str__(self) -> str:
        return self.title + (f" {self.times} times" if self.times > 1 else "")

    def repeated(self, times: int) -> Move:
        return replace(self, times=times)

    @property
    def is_plain(self) -> bool:
        return self.keys == {"do": "work"}

    @property
    def step(self) -> Step:
        return Step.model_validate(self.keys | ({"times": self.times} if self.times > 1 else {}))


def _work(title: str, goal: Goal = "calls", **keys: Any) -> Move:
    return Move(title, {"do": "work", **keys}, goal, needs=("loop",))


def _say(title: str, goal: Goal = "calls", **keys: Any) -> Move:
    return Move(title, {"do": "say", **keys}, goal, needs=("cycle",))


def _odd_answer(title: str, **keys: Any) -> Move:
    return Move(title, {"do": "say", **keys}, may_answer=True)


def _error(kind: ErrorKind, how: str = "", goal: Goal = "calls", **keys: Any) -> Move:
    article = "an" if kind.value[0] in "aeiou" else "a"
    return Move(f"{article} {kind} error{how}", {"do": "error", "error": kind, **keys}, goal)


def _choice(choice: Choice) -> Move:
    return Move(*choice, may_answer=True, is_choice=True)


WORK = _work("ordinary work")
OVERFLOW = _error(ErrorKind.CONTEXT_OVERFLOW)

# A small budget reaches only the first of these, so each goal is pressed early.
FAULTS = (
    WORK,
    _say("a reply that keeps the loop going"),
    _work("a step that takes five minutes", "time", seconds=290),
    _work("a step that reports 190,000 tokens", "tokens", usage={"input": 190_000, "output": 200}),
    _work("the same step with the same result", same=True),
    _work("a tool that fails", result="error"),
    *(_error(kind) for kind in ErrorKind),
    _error(ErrorKind.RATE_LIMIT, " that asks for two seconds", retry_after=2),
    Move("a dropped connection", {"do": "drop"}),
    _odd_answer("an empty reply", form="empty"),
    _odd_answer("output that breaks its schema", form="invalid"),
    _odd_answer("a paused turn", stop=StopReason.PAUSE),
    _odd_answer("an unknown stop reason", stop=StopReason.UNKNOWN),
    _odd_answer("a tool-call label with no call", stop=StopReason.TOOL_CALLS),
    Move("a cut-off answer", {"do": "say", "stop": StopReason.CUT_OFF}),
    Move("a refusal", {"do": "say", "stop": StopReason.REFUSAL}),
    _work("a call whose JSON does not parse", arguments="broken"),
    _work("a call that is cut off", arguments="broken", stop=StopReason.CUT_OFF),
    _work("a call that breaks its schema", arguments="invalid"),
    _work("a call labelled as a normal stop", arguments="fresh", stop=StopReason.COMPLETE),
    _work("a call to an unknown tool", tool="$unknown"),
    _work("a handoff", tool="$handoff"),
    _work("a call to a sub-agent", tool="$delegate"),
    _work("two calls to sub-agents at once", tool="$delegate", width=2),
    _work("four calls at once", width=4),
    _work("800 calls at once", width=800),
    _work("the same call with a new result", arguments="same"),
    _work("a call for the next page", arguments="paging"),
    _work("the same step with a new id in its result", same=True, result="volatile"),
    _work("the same call with the same error", same=True, result="error"),
    _work("a tool that fails with a changing number", result="changing-error"),
    _work("a tool that says its job is pending", value="pending"),
    _say("the same reply", same=True),
    _say("a review that finds the same class of defect", defect="recurring"),
    _say("a review that finds a defect every other round", defect="intermittent"),
    _work("a tool that takes ten minutes", "time", tool_seconds=600),
    _work("a step that takes a minute", "time", seconds=60),
    _work("a tool that never returns", "time", result="hang"),
    Move("a model that never answers", {"do": "hang"}, "time"),
    Move("a reply after 601 s", {"do": "hang", "seconds": 601}, "time", needs=("loop",)),
    _error(ErrorKind.SERVER, " after five minutes", "time", seconds=290),
    _error(ErrorKind.RATE_LIMIT, " that asks for a day", "time", retry_after=86_400),
    _work("60,000 tokens of reasoning", "tokens", usage={"input": 1000, "output": 60_000}),
    _work("12,000 tokens of reasoning", "tokens", usage={"input": 2000, "output": 12_000}),
    _work("a step of 100 kB", "tokens", size=100_000),
    _work("a step of 100 kB with no usage", "tokens", size=100_000, usage="missing"),
    _work("a step of 100 kB with zero usage", "tokens", size=100_000, usage="zero"),
    *(
        Move(
            f"a stream that goes wrong ({kind})",
            {
                "do": "work" if kind == "endless-arguments" else "say",
                "stream": kind,
                "interval": 15,
            },
            "calls" if kind in ("close-early", "error") else "time",
            needs=("tools",) if kind == "endless-arguments" else (),
        )
        for kind in get_args(StreamFaultKind)
    ),
)


def routes_of(profile: Profile) -> list[Move]:
    return list(map(_choice, route_choices(profile)))


def tools_of(profile: Profile) -> dict[str, list[Move]]:
    return {name: list(map(_choice, each)) for name, each in tool_choices(profile).items()}
