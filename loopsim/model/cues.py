"""The replies that might finish or continue a loop, as its prompts and schemas suggest them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from loopsim.contract import ToolKind, ToolStatus
from loopsim.messages import JsonSchema, Request, ToolSpec
from loopsim.model.instances import bounds, fields, properties_of, required_of
from loopsim.model.playbook import Cue
from loopsim.model.prompts import asked_schema, prompt_text, signal_templates

FINISHING_NAME = re.compile(
    r"final_?(answer|result|output|response)\w*|finish(ed)?|done|terminate|exit_loop|"
    r"(finish|complete|end)_(task|run|conversation|turn)|task_(completed?|done|finished)|"
    r"attempt_completion|(submit|return|give|provide)_(final_)?answer",
    re.IGNORECASE,
)
_SOUNDS_FINAL = re.compile(
    r"fin(al|ish)|done|terminate|approv|accept|complete|\bend\b|stop|pass|lgtm|answer|submit",
    re.IGNORECASE,
)
_STOP_WORD = re.compile(r"(TASK.)?(DONE|TERMINATE|APPROVED?|ACCEPT(ED)?|COMPLETED?|PASS|LGTM)")
_ANSWER_FIELD = re.compile(r"(final_)?(answer|result|summary|response|output|report)")
HANDOFF_NAME = re.compile(r"(transfer|hand_?off|switch|route)(_back)?_?(to|$)", re.IGNORECASE)
_ECHO = re.compile(r"""\b(echo ["']?([A-Z][\w-]{3,})["']?)""")
_MAX_CHOICES = 12


def gives_answer(tool: ToolSpec) -> bool:
    """Whether the tool is named, or shaped, as the way to end a run."""
    names = properties_of(tool.parameters)
    takes_answer = bool(names) and all(map(_ANSWER_FIELD.fullmatch, names))
    return bool(
        FINISHING_NAME.fullmatch(tool.name) or (takes_answer and _SOUNDS_FINAL.search(tool.name))
    )


def candidate_cues(request: Request, tools: Mapping[str, ToolStatus]) -> list[Cue]:
    """Everything worth trying for one agent, with what sounds like an ending first."""
    callable_tools = [t for t in request.tools if tools[t.name].kind is not ToolKind.UNCALLABLE]
    schemas = [t.parameters for t in callable_tools if tools[t.name].kind is ToolKind.OUTPUT]
    if schema := asked_schema(request):
        schemas.append(schema)
    signals = list(signal_templates(prompt_text(request)))
    cues = [cue for schema in schemas for cue in _field_cues(schema, [w for w, _ in signals])]
    if request.tool_choice == "required":
        # Most of such a prompt is about the form of a call. Only a stop word can steer.
        signals = [(w, t) for w, t in signals if _STOP_WORD.fullmatch(w)]
    if request.output_schema is None:
        cues += [Cue(template=template, word=word) for word, template in signals]
        if schema and re.search(r"```|fence|code block", prompt_text(request)):
            cues.append(Cue(fenced=True))
    cues += [
        Cue(tool=tool.name)
        for tool in callable_tools
        if tools[tool.name].kind is ToolKind.OUTPUT or _SOUNDS_FINAL.search(tool.name)
    ]
    return endings_first(cues)


def endings_first(cues: Iterable[Cue]) -> list[Cue]:
    """Only the order of trial: a run decides which of them ends the loop."""
    return sorted(cues, key=lambda cue: not sounds_final(cue))


def sounds_final(cue: Cue) -> bool:
    return _SOUNDS_FINAL.search(str(cue)) is not None


def tool_cues(request: Request, tools: Mapping[str, ToolStatus]) -> Iterator[Cue]:
    """Calls that might end a loop: what the prompt says to echo, each tool, and each setting."""
    usable = [t for t in request.tools if tools[t.name].kind is not ToolKind.UNCALLABLE]
    for command, word in dict.fromkeys(_ECHO.findall(prompt_text(request))):
        for tool in usable:
            for name in required_of(tool.parameters)[:1] or ["result"]:
                yield Cue(tool=tool.name, arguments=((name, command),), result=f"{word}\n{{}}")
    yield from (Cue(tool=tool.name) for tool in usable)
    for tool in usable:
        for cue in _field_cues(tool.parameters, []):
            if isinstance(cue.value, bool | str):
                yield Cue(tool=tool.name, arguments=((str(cue.field), cue.value),))


def _field_cues(schema: JsonSchema, words: list[str]) -> Iterator[Cue]:
    for name, options in fields(schema):
        values: list[Any] = []
        for option in options:
            match option.get("type"):
                case _ if isinstance(option.get("enum"), list):
                    values += option["enum"]
                case _ if "const" in option:
                    values.append(option["const"])
                case "boolean":
                    values += [True, False]
                case "integer" | "number":
                    high = bounds(option)[1]
                    values += [high] if high < 1e9 else [1, 5, 10, 100]
                case "array":
                    values.append([])
                case "null":
                    values.append(None)
                case "string" if re.search("next|route|action|status|verdict|decision", name):
                    described = signal_templates(str(option.get("description", "")))
                    values += [*option.get("examples", ()), *(w for w, _ in described), *words]
        yield from (Cue(field=name, value=value) for value in values[:_MAX_CHOICES])
