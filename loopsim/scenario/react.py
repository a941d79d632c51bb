"""Text ReAct, where tools are described in the prompt and called in the reply's text."""

from __future__ import annotations

import ast
import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from loopsim.messages import JsonSchema, ToolCall, ToolSpec

_NAME = r"[A-Za-z_][\w-]*"
_JSON_TYPES = {"int": "integer", "float": "number", "bool": "boolean", "list": "array"}
_FORMAT_WORDS = {"action", "thought", "observation", "question", "answer", "finish", "task", "note"}
_PLACEHOLDER = re.compile(r"(tool|action)?_?(name)?|tools|example|format|input", re.IGNORECASE)


@dataclass(frozen=True)
class React:
    tools: tuple[ToolSpec, ...]
    style: Literal["json", "plain", "brackets"]
    answer_label: str

    def call(self, thought: str, call: ToolCall) -> str:
        given = call.arguments
        if self.style != "json" and given.endswith("}"):
            given = ", ".join(str(value) for value in json.loads(given).values())
        if self.style == "brackets":
            return f"Thought: {thought}\nAction: {call.name}[{given}]"
        return f"Thought: {thought}\nAction: {call.name}\nAction Input: {given}"

    def answer(self, thought: str, text: str) -> str:
        if self.answer_label.endswith("["):
            return f"Thought: {thought}\nAction: {self.answer_label}{text}]"
        return f"Thought: {thought}\n{self.answer_label} {text}"


def find_react(prompt: str) -> React | None:
    """The dialect that a prompt asks for, if it asks for one."""
    finish = re.search(r"\b[Ff]inish\[", prompt)
    bracketed = re.findall(rf"({_NAME})\[[^\]\n]*\]", prompt)
    style: Literal["json", "plain", "brackets"]
    if inputs := re.findall(r"Action Input:(.*)", prompt):
        style = "json" if re.search(r"\{|json", " ".join(inputs), re.IGNORECASE) else "plain"
        names = _offered_names(prompt)
    elif re.search(r"\bAction\b", prompt) and (finish or re.search(rf"Action: {_NAME}\[", prompt)):
        style, names = "brackets", [*bracketed, *_offered_names(prompt)]
    else:
        return None
    tools = tuple(
        ToolSpec(name, parameters=_parameters(name, prompt))
        for name in dict.fromkeys(names)
        if name.lower() not in _FORMAT_WORDS and not _PLACEHOLDER.fullmatch(name)
    )
    short_label = "Final Answer:" not in prompt and "Answer:" in prompt
    label = finish[0] if finish else "Answer:" if short_label else "Final Answer:"
    return React(tools, style, label)


def _offered_names(prompt: str) -> list[str]:
    if declared := re.findall(rf"Tool Name: ({_NAME})", prompt):
        return declared
    if listing := re.search(r"Action:.*?(?:one of|one name of)\W*?[\[(]?([\w\s,|-]+)", prompt):
        return re.findall(_NAME, re.sub(r"\bor\b", ",", listing[1].partition("\n")[0]))
    inline = re.findall(r"[Tt]ools?(?: available)?: *([^\n.]+)", prompt)
    return [
        *re.findall(rf"^\s*(?:[-*] *)?({_NAME})\(", prompt, re.MULTILINE),
        *re.findall(r"^\s*(?:[-*] *)?([a-z_][\w-]*)(?::| -) ", prompt, re.MULTILINE),
        *(name for line in inline for name in re.findall(rf"(?:^|, )({_NAME})(?=[(,]|$)", line)),
        *re.findall(rf"Action: ({_NAME})$", prompt, re.MULTILINE),
    ]


def _parameters(name: str, prompt: str) -> JsonSchema:
    declared = re.search(
        rf"Tool Name: {re.escape(name)}\n.*?Tool Arg\w*: (\{{.*?\}})\s*(?:\n\S*\w|\n>|$)",
        prompt,
        re.DOTALL,
    )
    if declared and isinstance(schema := _literal(declared[1]), dict):
        return schema if "properties" in schema else _object(dict.fromkeys(schema, "str"))
    if signature := re.search(rf"\b{re.escape(name)}\(([^)\n]*)\)", prompt):
        return _object(dict(re.findall(r"(?:^|,)\s*(\w+)(?:\s*:\s*(\w+))?", signature[1])))
    return {"type": "object", "additionalProperties": {"type": "string"}}


def _object(types: dict[str, str]) -> JsonSchema:
    properties = {name: {"type": _JSON_TYPES.get(kind, "string")} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(properties)}


def _literal(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):  # frameworks print either notation
        try:
            return parse(text)
        except (ValueError, SyntaxError):
            continue
    return None
