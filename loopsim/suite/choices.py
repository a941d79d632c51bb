"""What a loop lets its model choose: tools, their settings, and routes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from random import Random
from typing import Any, NamedTuple, TypeVar

from loopsim.contract import ToolKind
from loopsim.model.cues import FINISHING_NAME, candidate_cues
from loopsim.model.instances import Instance, fields
from loopsim.suite.profile import Profile

MOST_CHOICES = 24
Item = TypeVar("Item")


class Choice(NamedTuple):
    title: str
    keys: dict[str, Any]  # of a step that makes it


def route_choices(profile: Profile) -> list[Choice]:
    """Each that an agent's schema or prompt offers, but for the one that finishes."""
    if not profile.playbook.go_on:
        return []  # the control run has tried them, and each ends the loop
    names = (
        cue.value if cue.field else cue.word
        for role in profile.roles.values()
        for cue in candidate_cues(role.request, role.tools)
        if cue not in profile.playbook.finish
    )
    routes = dict.fromkeys(name for name in names if isinstance(name, str))
    return [Choice(f"the route {name}", {"do": "say", "route": name}) for name in routes]


def tool_choices(profile: Profile) -> dict[str, list[Choice]]:
    """For each tool that may be called: a call, then one for each value of an enum or a flag."""
    found: dict[str, list[Choice]] = {}
    for role in profile.roles.values():
        for tool in role.request.tools:
            name, status = tool.name, role.tools[tool.name]
            ends = name in profile.playbook.avoid or FINISHING_NAME.fullmatch(name)
            if ends or name in found or status.kind not in (ToolKind.FAKE, ToolKind.REAL):
                continue
            found[name] = [Choice(f"a call to {name}", {"tool": name})]
            for key, value in _settings(tool.parameters):
                fixed = {key: value, **status.arguments}
                arguments = Instance(tool.parameters, Random(name), fixed=fixed).build()
                title = f"a call to {name} with {key} = {value!r}"
                found[name].append(Choice(title, {"tool": name, "arguments": arguments}))
    return found


def in_turns(*lists: Sequence[Item]) -> list[Item]:
    """The first of each list, then the second of each, and so on."""
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]


def _settings(schema: Any) -> Iterator[tuple[str, Any]]:
    for name, options in fields(schema):
        for option in options:
            values = [True, False] if option.get("type") == "boolean" else option.get("enum")
            yield from ((name, value) for value in (values if isinstance(values, list) else ()))
