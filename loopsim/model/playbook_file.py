"""The playbook as a file that a person can read, correct and commit."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from loopsim.contract import Faking
from loopsim.model.playbook import Cue, Cues, Playbook, WrittenCall
from loopsim.scenario.documents import read_document

FORMAT_VERSION = 1
_HEADING = """\
# How loopsim drives this loop. Correct it where it is wrong, and pass it with --playbook.
# In a reply or a result, {} stands for fresh words, {word} for one word, and {arguments} for JSON.
"""


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", alias_generator=lambda name: name.replace("_", "-"))


class _Cue(_Strict):
    say: str | None = None
    when: str = ""
    exactly: str | None = None
    field: str | None = None
    value: JsonValue = None
    call: str | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    result: str | None = None
    form: Literal["usual", "fenced", "malformed"] | None = None

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        companions = {"say": {"when"}, "exactly": set(), "field": {"value"}, "form": set()}
        companions["call"] = {"arguments", "result"}
        kinds = [kind for kind in companions if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError(f"each entry needs just one of {', '.join(companions)}")
        if stray := self.model_fields_set - {kinds[0]} - companions[kinds[0]]:
            raise ValueError(f"{', '.join(sorted(stray))} cannot be used with {kinds[0]}")
        return self

    def cue(self) -> Cue:
        return Cue(
            self.exactly if self.say is None else self.say,
            None if self.say is None else self.when,
            self.field,
            self.value,
            self.call,
            tuple(self.arguments.items()),
            self.result,
            fenced=self.form == "fenced",
            malformed=self.form == "malformed",
        )


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _as_cues(value: Any) -> Any:
    return [{"say": each} if isinstance(each, str) else each for each in _as_list(value)]


_Text = Annotated[str, Field(pattern=r"\S")]
_Reply = Annotated[list[_Cue], BeforeValidator(_as_cues)]


class _Call(_Strict):
    tool: _Text
    say: _Text
    parameters: dict[str, Literal["string", "integer", "number", "boolean"]] | None = None
    when: str = ""


class _Tool(_Strict):
    fake: Literal["body", "effect", "result", "agent", "nowhere"] | None = None
    function: Annotated[str, Field(pattern=r"^.+:[\w.<>]+$")] | None = None
    any_effect: bool = False
    pliant: bool = False
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    result: JsonValue = None
    avoid: bool = False

    def faking(self) -> Faking | None:
        how = self.model_dump(exclude={"fake", "result", "avoid"})
        return Faking(self.fake or "body", **how) if self.fake or any(how.values()) else None


class PlaybookFile(_Strict):
    """`finish` and `go_on` are None where the file leaves them to be learnt."""

    version: Literal[1]
    finish: _Reply | None = None
    go_on: Annotated[list[_Reply], BeforeValidator(_as_list)] | None = None
    calls: list[_Call] = Field(default_factory=list)
    tools: dict[str, _Tool] = Field(default_factory=dict)
    stop_words: Annotated[list[_Text], BeforeValidator(_as_list)] = Field(default_factory=list)
    plans_first: bool = False
    fills_list: bool = False
    known_branches: list[_Text] = Field(default_factory=list)

    def playbook(self) -> Playbook:
        tools = self.tools.items()
        return Playbook(
            _cues(self.finish or []),
            tuple(map(_cues, self.go_on or [])),
            tuple(WrittenCall(c.tool, c.say, c.parameters, c.when) for c in self.calls),
            reads_dialects=not self.calls,
            tools={name: faking for name, tool in tools if (faking := tool.faking())},
            results={name: tool.result for name, tool in tools if tool.result is not None},
            avoid=frozenset(name for name, tool in tools if tool.avoid),
            stop_words=tuple(self.stop_words),
            plans_first=self.plans_first,
            fills_list=self.fills_list,
            known_branches=tuple(self.known_branches),
        )


def _cues(entries: list[_Cue]) -> Cues:
    return tuple(entry.cue() for entry in entries if entry.form != "usual")


def load_playbook(file: str | Path) -> PlaybookFile:
    return read_document(Path(file), PlaybookFile, "playbook", FORMAT_VERSION)


def dump_playbook(playbook: Playbook, *, left_open: tuple[str, ...] = ()) -> str:
    """The keys in `left_open` were not learnt, so they are not written as if they had been."""
    tools: dict[str, dict[str, Any]] = {}
    for name in sorted({*playbook.tools, *playbook.results, *playbook.avoid}):
        how = asdict(playbook.tools[name]) if name in playbook.tools else {}
        tools[name] = _set(fake=how.pop("at", None), **how, avoid=name in playbook.avoid)
        tools[name] |= {"result": playbook.results[name]} if name in playbook.results else {}
    calls = [
        _set(tool=call.name, say=call.template, when=call.when)
        | ({} if call.parameters is None else {"parameters": dict(call.parameters)})
        for call in playbook.calls
    ]
    data = {
        "version": FORMAT_VERSION,
        "finish": _written(playbook.finish),
        "go-on": [_written(way) for way in playbook.go_on],
        **_set(calls=calls, tools=tools),
        **_set(plans_first=playbook.plans_first, fills_list=playbook.fills_list),
        "stop-words": list(playbook.stop_words),
        **_set(known_branches=list(playbook.known_branches)),
    }
    data = {key: value for key, value in data.items() if key not in left_open}
    return _HEADING + yaml.dump(
        data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=999
    )


def _set(**values: Any) -> dict[str, Any]:
    return {key.replace("_", "-"): value for key, value in values.items() if value}


def _written(cues: Cues) -> Any:
    entries = [_entry(cue) for cue in cues] or [{"form": "usual"}]
    return entries if len(entries) > 1 else entries[0]


def _entry(cue: Cue) -> dict[str, Any]:
    if cue.field:
        return {"field": cue.field, "value": cue.value}
    if cue.tool:
        return _set(call=cue.tool, arguments=dict(cue.arguments), result=cue.result)
    if cue.template is None:
        return {"form": "fenced" if cue.fenced else "malformed"}
    is_exact = cue.word is None
    return {"exactly": cue.template} if is_exact else {"say": cue.template, **_set(when=cue.word)}


class _Dumper(yaml.SafeDumper):
    """A reply of several lines is shown as those lines."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    def ignore_aliases(self, data: Any) -> bool:
        return True
