"""The agents in a loop. Each plays the scenario from its own position."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from loopsim.contract import ToolKind, ToolStatus
from loopsim.messages import Request, ToolCall, ToolSpec
from loopsim.model.cues import HANDOFF_NAME, gives_answer
from loopsim.model.instances import properties_of
from loopsim.model.prompts import prompt_text, role_key
from loopsim.model.react import React, find_react

ClassifyTools = Callable[[Request], Mapping[str, ToolStatus]]
_TOOLS_IN_TURN = 6  # the control run tries each of these, so there are only a few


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
    """Tells the agents apart by their prompts, tools and output schema."""

    def __init__(self, classify: ClassifyTools, avoid: frozenset[str]) -> None:
        self._classify = classify
        self._avoid = avoid
        self._by_shape: dict[object, Speaker] = {}
        self.speakers: dict[str, Speaker] = {}

    def speaker_of(self, request: Request) -> Speaker:
        voice = request.system or request.tools or not request.messages
        shape = (
            request.system if voice else request.messages[0].text[:400],
            tuple([tool.name for tool in request.tools]),
            request.tool_choice == "none",
            request.forced_tool,
            repr(request.output_schema),
        )
        speaker = self._by_shape.get(shape)
        if speaker is None:
            key = role_key(request) + (request.forced_tool or "")
            if key not in self.speakers:
                self.speakers[key] = self._introduce(key, request)
            speaker = self._by_shape[shape] = self.speakers[key]
        return speaker

    def _introduce(self, key: str, request: Request) -> Speaker:
        react = None if request.tools else find_react(prompt_text(request))
        tools = react.tools if react else request.tools
        if request.tool_choice == "none":
            tools = ()
        elif request.forced_tool:
            tools = [tool for tool in tools if tool.name == request.forced_tool]
        ends = (*request.messages[:2], *request.messages[2:][-1:])
        request = replace(request, messages=ends, tools=tuple(tools))
        if react:
            request = replace(request, tool_choice="required")  # free text is no reply here either
        statuses = self._classify(request)
        return Speaker(key, request, statuses, working_tools(tools, statuses, self._avoid), react)
