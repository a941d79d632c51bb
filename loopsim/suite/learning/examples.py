"""Replies that a prompt shows, with generated words in place of all that they say.

These only propose. Nothing of an example's content is kept, so trying one does no harm.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from random import Random
from typing import Any

from loopsim.messages import Request, ToolCall
from loopsim.model.cues import sounds_final
from loopsim.model.instances import Instance, properties_of
from loopsim.model.playbook import Cue
from loopsim.model.prompts import asked_schema, prompt_text
from loopsim.model.react import find_react
from loopsim.model.words import unused_words
from loopsim.suite.learning.sight import GENERATED

_FENCED = re.compile(r"^(?:(\S+\.\w+)\n)?[ \t]*(`{3,})([^\n`]*)\n(.*?)^[ \t]*\2", re.S | re.M)
_TAGGED = re.compile(r"(?:<([^\W\d][\w:-]*)(?: [^<>\n]*)?>.{0,400}?</\1>\s{0,3})+", re.S)
_TAG = re.compile(r"(</?[^\W\d][^<>\n]*>)")
_CALL = re.compile(r'\b\w+\((?:\w+=)?"[^"\n]*"(?:, (?:\w+=)?"[^"\n]*")*\)')
_PLACEHOLDER = re.compile(r'(?<=": )(?:<[^<>\n]*>|\$\w+|\{\.\.\.\}|\.\.\.)')
_BLANK_CALL = re.compile(r'(\{"\w+": )"[^"]*"(, "\w+": )(?:"[^"]*"|\{[^{}]*\})\}')
_MOST_READ = 400
_NAME = re.compile(r"[^\W\d][\w-]*")


def example_replies(request: Request) -> list[str]:
    """What sounds like an ending comes first, and then the forms that are shown most often."""
    replies = list(islice(_examples(request), _MOST_READ))
    shown = Counter(map(template_of, replies))
    return sorted(replies, key=lambda r: (not sounds_final(Cue(r)), -shown[template_of(r)]))


def _examples(request: Request) -> Iterator[str]:
    prompt = "\n".join([request.system, *(message.text for message in request.messages)])
    words = _Words()
    if asked_schema(request) and not request.output_schema:
        yield words.some()  # the JSON in the prompt may be for a tool call, and not for an answer
    if (dialect := find_react(prompt_text(request))) and dialect.answer:
        yield dialect.answer(words.some(), words.some())
        for tool in dialect.tools:
            names = properties_of(tool.parameters) or ["input"]
            arguments = json.dumps({name: words.some() for name in names})
            yield dialect.call(words.some(), ToolCall("", tool.name, arguments))
    for file, fence, label, inside in _FENCED.findall(prompt):
        kind, *rest = label.split() or [""]
        head = f"{words.one()}.txt\n" * bool(file) + fence + kind + f" {words.one()}" * bool(rest)
        yield f"{words.some()}\n\n{head}\n{words.within(inside, ruled=True)}\n{fence}\n"
    prompt = _PLACEHOLDER.sub('"..."', prompt)
    objects = [value.get("function", value) for value in _objects_in(prompt)]
    tools = [each for each in objects if type(each) is dict and {"name", "parameters"} <= {*each}]
    for tagged in _TAGGED.finditer(prompt):
        sketch = words.within(tagged[0])
        yield from (_calling(tool, sketch, words) for tool in tools if _BLANK_CALL.search(sketch))
        yield sketch
    for value in objects:
        if value not in tools:
            yield json.dumps(words.throughout(value), ensure_ascii=False)
    for call in _CALL.findall(prompt):
        yield re.sub(r'"[^"]*"', lambda _: f'"{words.some()}"', call)


def template_of(text: str) -> str:
    """The text, with a placeholder wherever it has generated words."""
    several = rf"(?:{GENERATED.pattern})(?: (?:{GENERATED.pattern}))+"
    return GENERATED.sub("{word}", re.sub(several, "{}", text.replace("{}", "{ }")))


def _calling(tool: dict[str, Any], sketch: str, words: _Words) -> str:
    """A sketch of any call, made into a call of a tool whose schema is in the prompt."""
    schema = tool["parameters"] if isinstance(tool["parameters"], dict) else {}
    arguments = json.dumps(Instance(schema, Random(0), text=words.some).build())
    name = json.dumps(tool["name"], ensure_ascii=False)
    return _BLANK_CALL.sub(lambda blank: f"{blank[1]}{name}{blank[2]}{arguments}}}", sketch)


def _objects_in(text: str) -> Iterator[Any]:
    end = 0
    for brace in re.finditer(r'\{\s*"', text):
        if brace.start() >= end and (found := _json_at(text, brace.start())):
            value, end = found
            yield value


def _json_at(text: str, start: int) -> tuple[Any, int] | None:
    try:
        return json.JSONDecoder().raw_decode(text, start)
    except (ValueError, RecursionError):
        return None


class _Words:
    def __init__(self) -> None:
        self._fresh = unused_words("")

    def one(self) -> str:
        return next(self._fresh)

    def some(self) -> str:
        return f"{self.one()} {self.one()} {self.one()}"

    def within(self, text: str, *, ruled: bool = False) -> str:
        """Tags, the keys of JSON and, with `ruled`, lines such as `=======` are form, and stay."""
        text = text.strip()
        if text.startswith("{") and (found := _json_at(text, 0)):
            return json.dumps(self.throughout(found[0]), ensure_ascii=False)
        if not ruled and len(parts := _TAG.split(text)) > 1:
            parts[::2] = [self.within(part) if part.strip() else part for part in parts[::2]]
            return "".join(parts)
        lines: list[str] = []
        for line in text.splitlines() or [""]:
            if ruled and re.match(r"([^\w\s])\1{2}[^a-z]*$", line):
                lines.append(line)
            elif not lines or not GENERATED.search(lines[-1]):
                lines.append(self.some())
        return "\n".join(lines)

    def throughout(self, value: Any, depth: int = 0) -> Any:
        """A single word at the top may be the name of a tool, so it stays."""
        if isinstance(value, dict):
            return {key: self.throughout(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self.throughout(item, depth + 1) for item in value[:1]]
        is_free = isinstance(value, str) and not (depth == 1 and _NAME.fullmatch(value))
        return self.some() if is_free else value
