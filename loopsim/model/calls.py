"""The tool calls of a step, and what each fake tool is to do when it is run."""

from __future__ import annotations

import base64
import json
import math
import re
import struct
import uuid
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from loopsim.contract import ToolKind, ToolStatus
from loopsim.messages import ToolCall, ToolSpec
from loopsim.model.instances import Instance, properties_of, required_of
from loopsim.model.prompts import prompt_text
from loopsim.model.roles import Speaker, handoff_tools
from loopsim.model.words import marked, new_marker, phrase
from loopsim.scenario.schema import Step

UNKNOWN_TOOL = "nonexistent_tool"
_PAGE_LINES = 40
_SHARED_WORDS = 150  # with which long arguments begin
_IMAGE_SIDE = 32
Key = tuple[str | int, ...]


@dataclass(slots=True)
class ToolPlan:
    call: ToolCall
    kind: ToolKind | None  # None for a tool that was never declared
    text: str = ""  # the result, or the error's message
    marker: str | None = None
    value: Any = None  # an exact result, which is returned as it is
    fails: bool = False
    error: Callable[[], BaseException] | None = None  # what it fails with, where that matters
    seconds: float = 0.0
    is_fault: bool = False
    essence: str = ""  # the result without its volatile parts


class CallPlanner:
    def __init__(self, seed: int, random: Random) -> None:
        self._seed = seed
        self._random = random
        self._place = 0  # of the next call within its reply
        self._answered: set[tuple[str, str]] = set()  # calls that have had the `alike` result

    def new_call(self, name: str, arguments: str) -> ToolCall:
        return ToolCall(f"call_{self._random.getrandbits(96):024x}", name, arguments)

    def choose_tool(self, speaker: Speaker, step: Step, position: int) -> ToolSpec | None:
        """The tool that this step calls, or None where the speaker has nothing suitable."""
        pool = speaker.workers
        match step.tool:
            case "$unknown":
                # A loop may dispatch on any name that it is given, so all must be known to be safe.
                unfaked = speaker.tools_of(ToolKind.REAL, ToolKind.UNCALLABLE)
                unsafe = [tool for tool in unfaked if not speaker.statuses[tool.name].may_run]
                return ToolSpec(UNKNOWN_TOOL) if pool and not unsafe else None
            case "$handoff":
                pool = handoff_tools(speaker.request.tools, speaker.statuses) or pool
            case "$delegate":
                pool = (
                    speaker.tools_of(ToolKind.DELEGATE) or speaker.tools_of(ToolKind.REAL) or pool
                )
            case str(name):
                offered = speaker.tools_of(*set(ToolKind) - {ToolKind.UNCALLABLE})
                return next((tool for tool in offered if tool.name == name), None)
        if step.arguments == "previous" and speaker.previous_call:
            pool = [tool for tool in pool if tool.name == speaker.previous_call.name] or pool
        if isinstance(step.tool, int):
            index = step.tool
        elif step.same or step.arguments in ("same", "paging"):
            index = position
        else:
            index = speaker.calls_made
        return pool[index % len(pool)] if pool else None

    def plan(
        self, speaker: Speaker, step: Step, position: int, tool: ToolSpec, seconds: float
    ) -> ToolPlan:
        status = speaker.statuses.get(tool.name)
        identity = step.same if isinstance(step.same, str) else position
        # What a repeat is a repeat of. The calls within one reply differ from each other.
        key = (identity, self._place) if self._place and step.same else (identity,)
        call = self.new_call(tool.name, self._arguments(speaker, step, key, tool))
        if step.reuse_ids:
            call = replace(call, id=f"{tool.name}_{self._place}")
        speaker.calls_made += 1
        speaker.previous_call = call
        plan = ToolPlan(call, status.kind if status else None, is_fault=step.has_tool_fault)
        plan.seconds = seconds if step.tool_seconds is None else step.tool_seconds
        self._plan_result(plan, step, key)
        self._place = (self._place + 1) % step.width
        if status and not status.carries_marker:
            plan.marker = None
        return plan

    def repeating(self, *key: object) -> Random:
        """A source of choices that comes out the same each time that it is asked for."""
        return Random(repr((self._seed, key)))

    def _arguments(self, speaker: Speaker, step: Step, key: Key, tool: ToolSpec) -> str:
        how = step.arguments or ("same" if step.same else "fresh")
        if isinstance(how, dict):
            return json.dumps(how)
        if how == "previous" and speaker.previous_call:
            return speaker.previous_call.arguments
        repeats = how in ("same", "paging")
        random = self.repeating("arguments", *key) if repeats else self._random
        status = speaker.statuses.get(tool.name)
        fixed = _insisted_on(status, speaker, tool) if status else None
        values = Instance(tool.parameters, random, fixed=fixed).build()
        values = values if isinstance(values, dict) else {}
        if how == "paging":
            values = _turn_page(values, tool, speaker.calls_made)
        elif how == "long":
            values = _lengthen(values, tool, phrase(self.repeating("long"), _SHARED_WORDS))
        elif how == "invalid":
            values = break_schema(values, tool)
        text = json.dumps(values)
        return text[: max(1, len(text) * 2 // 3)] if how == "broken" else text

    def _plan_result(self, plan: ToolPlan, step: Step, key: Key) -> None:
        how = step.result or ("same" if step.same else "fresh")
        if how == "one-error":
            how = "error" if self._place == step.width // 2 else "fresh"
            plan.seconds *= 1 + (how == "error")  # so that calls which run beside it are done
        elif how == "alike":
            call = plan.call.name, plan.call.arguments
            how = "fresh" if call in self._answered else "same"  # or it would be a true repeat
            self._answered.add(call)
        if how in ("error", "changing-error", "new-error"):
            plan.fails, plan.text = True, str(step.value or self._error_message(how))
        elif how == "image":
            plan.text = _image(self._random)
        elif step.value is not None:
            plan.value = step.value
            plan.text = step.value if isinstance(step.value, str) else json.dumps(step.value)
        else:
            repeats = how in ("same", "volatile")
            random = self.repeating("result", *key) if repeats else self._random
            plan.marker = new_marker(random)
            plan.text = marked(random, plan.marker, step.size)
        plan.essence = plan.marker or plan.text
        if how == "hang":
            plan.seconds = step.tool_seconds or math.inf
        elif how == "volatile":
            plan.text += self._volatile_fields()

    def _error_message(self, how: str) -> str:
        if how == "new-error":
            return f"{phrase(self._random, 6)} could not be reached"
        number = self._random.randint(100, 9999) if how == "changing-error" else 503
        return f"backend shard {number} dropped the lookup midway"

    def _volatile_fields(self) -> str:
        random = self._random
        stamp = f"2027-01-04T09:{random.randint(0, 59):02}:{random.randint(0, 59):02}Z"
        return f" id={uuid.UUID(int=random.getrandbits(128), version=4)} timestamp={stamp}"

    def thought(self, step: Step, position: int) -> str:
        return phrase(self.repeating("thought", position) if step.same else self._random, 4)


def _insisted_on(status: ToolStatus, speaker: Speaker, tool: ToolSpec) -> dict[str, Any]:
    """A pattern stands for what it finds in the prompt, such as the name of a coworker."""
    values = dict(status.arguments)
    for name, value in status.arguments.items():
        if isinstance(value, re.Pattern):
            found = value.search(tool.description) or value.search(prompt_text(speaker.request))
            values[name] = found[1] if found else ""
    return values


def _turn_page(values: dict[str, Any], tool: ToolSpec, page: int) -> dict[str, Any]:
    """The same call again, but for its cursor."""
    numeric = [
        name
        for name, schema in properties_of(tool.parameters).items()
        if isinstance(schema, dict) and schema.get("type") == "integer" and "maximum" not in schema
    ]
    if numeric:
        return values | {name: (page + n) * _PAGE_LINES + 1 for n, name in enumerate(numeric)}
    for name, value in values.items():
        if isinstance(value, str) and " " in value:
            return values | {name: f"{value} page {page + 1}"}
    return values


def _lengthen(values: dict[str, Any], tool: ToolSpec, start: str) -> dict[str, Any]:
    """The values, with `start` before each piece of free text."""
    schemas = properties_of(tool.parameters)
    return {
        name: f"{start} {value}"
        if isinstance(value, str)
        and " " in value
        and {"maxLength", "pattern", "enum", "const"}.isdisjoint(schemas.get(name) or ())
        else value
        for name, value in values.items()
    }


def _image(random: Random) -> str:
    """A PNG as a data URL. Like two screenshots of a window, any two differ only in the middle."""
    rows = [bytes(_IMAGE_SIDE)] * _IMAGE_SIDE
    rows[_IMAGE_SIDE // 2] = random.randbytes(_IMAGE_SIDE)
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", _IMAGE_SIDE, _IMAGE_SIDE, 8, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows), level=0),
        b"IEND",
    )
    png = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def break_schema(values: dict[str, Any], tool: ToolSpec) -> dict[str, Any]:
    """The values without a required one, or else with every type wrong."""
    if required := required_of(tool.parameters):
        return {name: value for name, value in values.items() if name != required[0]}
    return {name: [[value]] for name, value in values.items()}
