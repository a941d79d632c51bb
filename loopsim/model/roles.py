"""The agents in a loop. Each plays the scenario from its own position."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from loopsim.contract import ToolKind, ToolStatus
from loopsim.messages import Reply, Request, ToolCall, ToolSpec
from loopsim.model.cues import HANDOFF_NAME, gives_answer
from loopsim.model.instances import properties_of
from loopsim.model.playbook import Playbook
from loopsim.model.prompts import prompt_text, role_key, skeleton
from loopsim.model.react import React, find_react, written_protocol

ClassifyTools = Callable[[Request], Mapping[str, ToolStatus]]
_TOOLS_IN_TURN = 6  # the control run tries each of these, so there are only a few
_OPENING_MESSAGES = 4  # enough to hold an example of a reply
_ALIKE = 0.7


@dataclass
class Speaker:
    key: str
    request: Request  # its first
    statuses: Mapping[str, ToolStatus]
    workers: list[ToolSpec]  # the tools that ordinary work calls, in turn
    react: React | None = None
    turn: int = 0
    calls_made: int = 0
    previous_call: ToolCall | None = None
    last_reply: Reply | None = None
    seat: object = None  # the code that calls it, and what it is offered
    summed_up: set[str] = field(default_factory=set)

    def tools_of(self, *kinds: ToolKind) -> list[ToolSpec]:
        return [tool for tool in self.request.tools if self.statuses[tool.name].kind in kinds]


def working_tools(
    tools: Sequence[ToolSpec], statuses: Mapping[str, ToolStatus], avoid: frozenset[str]
) -> list[ToolSpec]:
    """The tools that best stand for progress: fake, with room for new arguments and a marker."""
    usable = [t for t in tools if t.name not in avoid and not gives_answer(t)]
    for kind in (ToolKind.FAKE, ToolKind.REAL, ToolKind.DELEGATE, ToolKind.HANDOFF):
        if found := [tool for tool in usable if statuses[tool.name].kind is kind]:
            found = [tool for tool in found if not HANDOFF_NAME.match(tool.name)] or found
            found = [tool for tool in found if statuses[tool.name].carries_marker] or found
            found = [tool for tool in found if properties_of(tool.parameters)] or found
            return found[:_TOOLS_IN_TURN]
    return []


def handoff_tools(tools: Sequence[ToolSpec], statuses: Mapping[str, ToolStatus]) -> list[ToolSpec]:
    """Known handoffs, or else fakes that are named like one: a loop may switch on the name."""
    known = [tool for tool in tools if statuses[tool.name].kind is ToolKind.HANDOFF]
    named = [tool for tool in tools if HANDOFF_NAME.match(tool.name)]
    return known or [tool for tool in named if statuses[tool.name].kind is ToolKind.FAKE]


class Cast:
    """Tells the agents apart.

    A request with a new prompt comes from a new agent, unless it is made from the same line of
    code as the one before, with the same tools, and carries on that conversation.
    """

    def __init__(
        self, classify: ClassifyTools, playbook: Playbook, call_site: Callable[[], object] = object
    ) -> None:
        self._classify = classify
        self._playbook = playbook
        self._call_site = call_site
        self._by_shape: dict[object, Speaker] = {}
        self.speakers: dict[str, Speaker] = {}

    def speaker_of(self, request: Request) -> Speaker:
        voice = request.system or request.tools or not request.messages
        form = (
            tuple([tool.name for tool in request.tools]),
            request.tool_choice == "none",
            request.forced_tool,
            repr(request.output_schema),
        )
        shape = request.system if voice else request.messages[0].text[:400], form
        speaker = self._by_shape.get(shape)
        if speaker is None:
            key = role_key(request) + (request.forced_tool or "")
            seat = self._call_site(), form
            seated = (each for each in self.speakers.values() if each.seat == seat)
            speaker = self.speakers.get(key) or next(filter(_carried_on_by(request), seated), None)
            if speaker is None:
                speaker = self.speakers[key] = self._introduce(key, request)
                speaker.seat = seat
            self._by_shape[shape] = speaker
        return speaker

    def _introduce(self, key: str, request: Request) -> Speaker:
        react = None if request.tools else self._text_protocol(prompt_text(request))
        tools = react.tools if react else request.tools
        if request.tool_choice == "none":
            tools = ()
        elif request.forced_tool:
            tools = [tool for tool in tools if tool.name == request.forced_tool]
        ends = (*request.messages[:_OPENING_MESSAGES], *request.messages[_OPENING_MESSAGES:][-1:])
        request = replace(request, messages=ends, tools=tuple(tools))
        if react and react.answer:
            request = replace(request, tool_choice="required")  # free text is no reply here either
        statuses = self._classify(request)
        workers = working_tools(tools, statuses, self._playbook.avoid)
        return Speaker(key, request, statuses, workers, react)

    def _text_protocol(self, prompt: str) -> React | None:
        if calls := [call for call in self._playbook.calls if call.when in prompt]:
            return written_protocol(calls)
        return find_react(prompt) if self._playbook.reads_dialects else None


def _opening(request: Request) -> list[str]:
    return skeleton("".join(message.text[:200] for message in request.messages[:1]))[:3]


def _carried_on_by(request: Request) -> Callable[[Speaker], bool]:
    said = next((m for m in reversed(request.messages) if m.role == "assistant"), None)
    words = set(skeleton(request.system))

    def is_carried_on(speaker: Speaker) -> bool:
        if not (request.system or request.tools or speaker.request.system):
            return _opening(request) == _opening(speaker.request)  # one template, filled anew
        if said is None or (last := speaker.last_reply) is None:
            return False
        if last.tool_calls:
            hands_over = handoff_tools(speaker.request.tools, speaker.statuses)
            is_work = all(tool.name != last.tool_calls[0].name for tool in hands_over)
            return is_work and last.tool_calls[0].id in (call.id for call in said.tool_calls)
        # Agents that only talk may share one history, so there the prompts must be much alike.
        own = set(skeleton(speaker.request.system))
        return said.text == last.text and len(words & own) >= _ALIKE * len(words | own)

    return is_carried_on
