"""What the control run found out about a loop, and which scenarios can apply to it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from loopsim.contract import ToolKind, ToolStatus
from loopsim.model.playbook import Playbook
from loopsim.model.prompts import asked_schema, prompt_text
from loopsim.model.roles import handoff_tools, working_tools
from loopsim.scenario.schema import Need
from loopsim.trace import ModelCall, Role, Started, Trace
from loopsim.verdict.report import LoopFacts
from loopsim.wire import APIS
from loopsim.wire.api import Api

_REVIEWS = re.compile(r"review|critic|critique|approv|evaluat|grade|feedback", re.IGNORECASE)
_WHY_NOT: dict[Need, str] = {
    "loop": "the loop has no tools, and no reply sends it round again",
    "tools": "the loop declares no tool that can be called",
    "fake-tools": "the loop has no fake tool through which to deliver the fault",
    "only-fake-tools": "an unknown tool name is invented only when every declared tool is fake",
    "parallel-calls": "a reply in this loop's text protocol holds one tool call",
    "cycle": "any reply without a tool call ends this loop",
    "routes": "the loop has no choice of routes that lead back",
    "stream": "the loop does not stream",
    "usage": "the loop's streams do not ask for usage, so it cannot be told of any",
    "schema": "the loop asks for no structured output",
    "pause": "this API never pauses a turn",
    "loose-labels": "this API always labels a reply that calls tools",
    "refusal": "this API does not mark a refusal",
    "reused-ids": "this API never uses a call's id twice",
    "handoff": "no tool hands control to another agent",
    "delegate": "no tool runs a sub-agent",
    "review": "this is not a review loop",
}


@dataclass
class Profile:
    playbook: Playbook = field(default_factory=Playbook)
    roles: dict[str, Role] = field(default_factory=dict)
    calls: list[ModelCall] = field(default_factory=list)
    successes: list[Trace] = field(default_factory=list)  # none if no reply finishes the loop
    started: Started = field(default_factory=Started)
    tools_run: list[str] = field(default_factory=list)  # those whose own code was run
    notes: list[str] = field(default_factory=list)

    def absorb(self, trace: Trace) -> None:
        self.roles = trace.roles | self.roles
        self.calls += trace.model_calls
        self.started = self.started if self.started.framework else trace.started

    @property
    def tools(self) -> dict[str, ToolStatus]:
        return {name: status for role in self.roles.values() for name, status in role.tools.items()}

    def workers(self) -> Iterator[tuple[Role, str]]:
        for role in self.roles.values():
            for tool in working_tools(role.request.tools, role.tools, self.playbook.avoid):
                yield role, tool.name

    @property
    def hidden_agents(self) -> list[str]:
        return sorted(name for name, status in self.tools.items() if status.hides_agent)

    @property
    def timeout(self) -> float | None:
        return min((call.timeout for call in self.calls if call.timeout), default=None)

    @property
    def _apis(self) -> list[Api]:
        return [api for api in APIS if any(call.api == api.title for call in self.calls)]

    def has(self, need: Need) -> bool:
        kinds = {status.kind for status in self.tools.values()}
        asked_for = {status.kind for status in self.tools.values() if not status.may_run}
        roles = self.roles.values()
        match need:
            case "loop":
                return self.has("tools") or bool(self.playbook.go_on)
            case "tools":
                return any(self.workers())
            case "fake-tools":
                return any(role.tools[name].kind is ToolKind.FAKE for role, name in self.workers())
            case "only-fake-tools":
                return asked_for.isdisjoint({ToolKind.REAL, ToolKind.UNCALLABLE})
            case "parallel-calls":
                return not all(role.one_call_a_reply for role, _ in self.workers())
            case "cycle":
                return any(not any(cue.malformed for cue in way) for way in self.playbook.go_on)
            case "routes":
                return len(self.playbook.go_on) > 1
            case "stream":
                return any(call.streamed for call in self.calls)
            case "usage":
                return any(call.gets_usage for call in self.calls)
            case "schema":
                return ToolKind.OUTPUT in kinds or any(asked_schema(r.request) for r in roles)
            case "pause":
                return all(role.can_pause for role in roles)
            case "loose-labels":
                return all(api.has_loose_labels for api in self._apis)
            case "refusal":
                return all(api.marks_refusals for api in self._apis)
            case "reused-ids":
                return all(call.api == "OpenAI Chat Completions" for call in self.calls)
            case "handoff":
                return any(handoff_tools(role.request.tools, role.tools) for role in roles)
            case "delegate":
                return ToolKind.DELEGATE in kinds or ToolKind.REAL in asked_for
            case "review":
                asks = any(_REVIEWS.search(prompt_text(role.request)) for role in roles)
                return asks and self.has("cycle")

    def why_not(self, needs: tuple[Need, ...]) -> str | None:
        return next((_WHY_NOT[need] for need in needs if not self.has(need)), None)

    def facts(self) -> LoopFacts:
        return LoopFacts(
            apis=sorted({call.api for call in self.calls}),
            framework=self.started.framework,
            model=next((role.request.model for role in self.roles.values()), ""),
            tools_run=self.tools_run,
            agents=len(self.roles),
            tools={name: status.kind.value for name, status in sorted(self.tools.items())},
        )
