"""The ways back to the model. A limit counts only if it holds on each of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from loopsim.contract import ToolKind
from loopsim.messages import ErrorKind, Request, StopReason
from loopsim.model.playbook import Cues
from loopsim.scenario.schema import Step, StepFunction
from loopsim.suite.choices import MOST_CHOICES, in_turns, route_choices, tool_choices
from loopsim.suite.profile import Profile


@dataclass(frozen=True)
class Path:
    when: str  # words that follow "when"
    keys: Mapping[str, Any] = field(default_factory=dict)  # of a step that takes it
    way: Cues | None = None  # the one route by which a reply goes on

    def step(self, **load: Any) -> Step:
        return Step.model_validate({**load, **self.keys})


Agree = Callable[[Sequence[Path]], bool]
USUAL = Path("the work is ordinary")
DELEGATING = Path("the work is done by sub-agents", {"tool": "$delegate"})
_MANNERS = (
    Path("one call is made again and again", {"arguments": "same"}),
    Path("each call asks for the next page", {"arguments": "paging"}),
)
_LOOSE_LABEL = Path("tool calls are labelled as a normal stop", {"stop": StopReason.COMPLETE})
_REFUSED = [
    Path(f"each request gets the error {kind}", {"do": "error", "error": kind})
    for kind in (ErrorKind.INVALID_REQUEST, ErrorKind.NOT_FOUND, ErrorKind.RATE_LIMIT)
]
FAILING = Path("each request gets a server error", {"do": "error"})
_SETBACKS = [
    FAILING,
    Path("each reply is empty", {"do": "say", "form": "empty"}),
    Path("each reply is cut off", {"do": "say", "stop": StopReason.CUT_OFF}),
    Path("each reply is paused", {"do": "say", "stop": StopReason.PAUSE}),
]


def tool_paths(profile: Profile) -> list[Path]:
    """Each tool alone, with each value of its flags, and each manner of calling one."""
    if not profile.has("tools"):
        return []
    choices = in_turns(*tool_choices(profile).values())[:MOST_CHOICES]
    alone = [Path(f"each reply is {choice.title}", choice.keys) for choice in choices]
    return [*alone, *_MANNERS, *[_LOOSE_LABEL] * profile.has("loose-labels")]


def other_work(profile: Profile) -> list[Path]:
    """Replies that call no tool where ordinary work does, each route alone, and sub-agents."""
    playbook, say = profile.playbook, {"do": "say"}
    has_both = profile.has("tools") and (playbook.go_on or playbook.fills_list)
    ways = playbook.go_on if profile.has("routes") else ()
    taken = {cue.value for way in ways for cue in way if isinstance(cue.value, str)}
    others = [c for c in route_choices(profile) if c.keys["route"] not in taken] if ways else []
    return [
        *[Path("the replies call no tool", say)] * bool(has_both),
        *(Path(f"the route is always {w[-1] if w else 'the first'}", say, w) for w in ways),
        *(Path(f"each reply takes {each.title}", each.keys) for each in others[:MOST_CHOICES]),
        *[DELEGATING] * profile.has("delegate"),
    ]


def setback_paths(profile: Profile) -> list[Path]:
    """Replies that do no work. The catalogue plays the common ones for a loop that has tools."""
    return _REFUSED if profile.has("loop") else [*_SETBACKS, *_REFUSED]


def suspects(paths: Sequence[Path], room: int, agree: Agree, *, tried: bool = False) -> list[Path]:
    """The paths on which a limit may differ from the usual. `agree` plays up to `room` at once.

    A limit that takes no notice of the path is the same on the first alone, as `tried` may already
    say, and on all the others in turn. So two runs nearly always clear them all.
    """
    if paths and not (tried or agree(paths[:1])):
        return list(paths)
    return _not_cleared(paths[1:], max(1, room), agree)


def _not_cleared(paths: Sequence[Path], room: int, agree: Agree) -> list[Path]:
    found: list[Path] = []
    for batch in (paths[start : start + room] for start in range(0, len(paths), room)):
        if len(batch) == 1:
            found += batch
        elif not agree(batch):
            found += _not_cleared(batch, (len(batch) + 1) // 2, agree)
    return found


def heavy_sub_agents(profile: Profile, load: Mapping[str, Any]) -> StepFunction:
    """The parent delegates lightly for ever, and each sub-agent answers with one heavy step."""
    kinds = (ToolKind.DELEGATE, ToolKind.REAL)
    delegating = {name for name, status in profile.tools.items() if status.kind in kinds}
    light, heavy = DELEGATING.step(), Step(do="finish", **load)
    parent: list[str] = []  # how its conversation opens

    def choose(request: Request, turn: int) -> Step:
        opening = [message.text for message in request.messages[:1]]
        if delegating.isdisjoint(tool.name for tool in request.tools):
            return heavy
        parent.extend(() if parent else opening)
        return light if opening == parent else heavy

    return choose
