"""Text ReAct, where tools are described in the prompt and called in the reply's text."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from loopsim.messages import JsonSchema, ToolCall, ToolSpec
from loopsim.model.cues import FINISHING_NAME
from loopsim.model.playbook import WrittenCall, fill

_NAME = r"[A-Za-z_][\w-]*"
_JSON_TYPES = {"int": "integer", "float": "number", "bool": "boolean", "list": "array"}
_JSON_TYPES |= {"dict": "object"} | {kind: kind for kind in (*_JSON_TYPES.values(), "object")}
_FORMAT_WORDS = {"action", "thought", "observation", "question", "answer", "finish", "task", "note"}
_PLACEHOLDER = re.compile(
    r"(the_)?(tool|action|function)?_?(name)?|tools|example|format|(action_)?input|none|pause",
    re.IGNORECASE,
)
# No function has this name, so the loop is reported as one that cannot be driven, not skipped.
_UNNAMED = ToolSpec("<an action whose name the prompt does not list>")

Notation = Callable[[dict[str, Any]], str]
Form = Callable[[str, str, str], str]  # from a thought, a tool's name and its input


def _as_values(arguments: dict[str, Any]) -> str:
    return ", ".join(str(value) for value in arguments.values())


def _as_keywords(arguments: dict[str, Any]) -> str:
    return ", ".join(f"{name}={_in_python(value)}" for name, value in arguments.items())


def _as_literals(arguments: dict[str, Any]) -> str:
    return ", ".join(map(_in_python, arguments.values()))


def _as_one_value(arguments: dict[str, Any]) -> str:
    return json.dumps(_as_values(arguments))


def _in_python(value: Any) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)


@dataclass(frozen=True)
class React:
    tools: tuple[ToolSpec, ...]
    form: Form
    notation: Notation
    answer: Callable[[str, str], str] | None  # from a thought and the answer's text
    # Where one reply can hold many calls: it wraps them, each in `form` on a line of its own.
    program: Callable[[str, str], str] | None = None

    def call(self, thought: str, *calls: ToolCall) -> str:
        text = "\n".join(self.form(thought, call.name, self._input(call)) for call in calls)
        return self.program(thought, text) if self.program else text

    def _input(self, call: ToolCall) -> str:
        try:
            return self.notation(json.loads(call.arguments))
        except ValueError:  # the scenario has broken them
            return call.arguments


def written_protocol(calls: Sequence[WrittenCall]) -> React:
    """The calls that a playbook spells out. It has cues of its own for the answer."""
    templates = {call.name: call.template for call in calls}

    def form(thought: str, name: str, given: str) -> str:
        template = templates.get(name) or calls[0].template.replace(calls[0].name, name)
        try:
            return fill(template, _as_values(json.loads(given)) or thought, given)
        except ValueError:  # the scenario has broken them
            return fill(template.replace('"{}"', "{}"), given, given)

    return React(tuple(map(_spec_of, calls)), form, json.dumps, None)


def _spec_of(call: WrittenCall) -> ToolSpec:
    if call.parameters is not None:
        return ToolSpec(call.name, parameters=_object(dict(call.parameters)))
    text = {"type": "string"} | ({} if "{}" in call.template else {"pattern": "[a-z]{9}"})
    return ToolSpec(call.name, parameters={"type": "object", "additionalProperties": text})


def find_react(prompt: str) -> React | None:
    """The dialect that a prompt asks for, if it asks for one."""
    return _code(prompt) or _json_blob(prompt) or _tags(prompt) or _action_lines(prompt)


def _code(prompt: str) -> React | None:
    """The reply is a program. Tools are shown as definitions, and one of them ends the run."""
    names = re.findall(rf"^\s*def ({_NAME})\(", prompt, re.MULTILINE)
    final = next(filter(FINISHING_NAME.fullmatch, names), None)
    if final is None or not re.search(r"\bObservation\b", prompt):
        return None
    told = re.search(r"opened with '(.+?)',? and closed with '(.+?)'", prompt)
    opening, closing = told.groups() if told else ("```python", "```")

    def program(thought: str, code: str) -> str:
        if re.search(r'"thought":.*"code":', prompt):
            return json.dumps({"thought": thought, "code": code})
        return f"Thought: {thought}\n{opening}\n{code}\n{closing}"

    return React(
        _tools(names, prompt),
        lambda _, name, given: f"print({name}({given}))",
        _as_keywords,
        lambda thought, text: program(thought, f"{final}({json.dumps(text)})"),
        program,
    )


def _json_blob(prompt: str) -> React | None:
    """The action is a JSON object with the keys "action" and "action_input"."""
    if not ('"action"' in prompt and '"action_input"' in prompt):
        return None
    fenced = "```" in prompt
    labelled = re.search(r"^\s*Action:", prompt, re.MULTILINE)

    def form(thought: str, name: str, given: str) -> str:
        lead = f'"thought": "{thought}", ' if '"thought"' in prompt else ""
        blob = f'{{{lead}"action": "{name}", "action_input": {given}}}'
        blob = f"```json\n{blob}\n```" if fenced else blob
        return f"Thought: {thought}\nAction:\n{blob}" if labelled else blob

    names = _offered_names(prompt)
    actions = [*re.findall(r'"action":\s*"([\w ]+)"', prompt), *names]
    final = next((a for a in actions if FINISHING_NAME.fullmatch(a.replace(" ", "_"))), None)
    takes_objects = re.search(r'"action_input":\s*\{|\bargs: \{', prompt)
    return React(
        _tools(names, prompt),
        form,
        json.dumps if takes_objects else _as_one_value,
        (lambda thought, text: form(thought, final, json.dumps(text)))
        if final
        else _labelled_answer(prompt),
    )


def _tags(prompt: str) -> React | None:
    if not ("<tool>" in prompt and "<tool_input>" in prompt):
        return None
    return React(
        _tools([*re.findall(rf"<tool>({_NAME})</tool>", prompt), *_offered_names(prompt)], prompt),
        lambda _, name, given: f"<tool>{name}</tool><tool_input>{given}</tool_input>",
        _as_values,
        lambda _, text: f"<final_answer>{text}</final_answer>",
    )


def _action_lines(prompt: str) -> React | None:
    """A line that starts with "Action:", and the input on that line or the next."""
    named = rf"Action(?: \d+)?: *<?{_NAME}>?"
    notation: Notation = _as_values
    shown: list[str] = []
    if inputs := re.findall(r"(Action[ _][Ii]nput):(.*)", prompt):
        layout = f"{{}}\n{inputs[0][0]}: {{}}"
        if re.search(r"\{|json", " ".join(hint for _, hint in inputs), re.IGNORECASE):
            notation = json.dumps
    elif re.search(rf"{named}\[|(?s:\bAction\b.*\b[Ff]inish\[)", prompt):
        layout, shown = "{}[{}]", re.findall(rf"({_NAME})\[[^\]\n]*\]", prompt)
    elif not re.search(r"\bObservation\b", prompt):
        return None
    elif example := re.search(rf"{named}\((.*)\)", prompt):
        layout = "{}({})"
        styles: dict[str, Notation] = {"{": json.dumps, "=": _as_keywords, '"': _as_literals}
        notation = next((styles[sign] for sign in styles if sign in example[1]), _as_values)
    elif example := re.search(rf"{named}: *(\S)", prompt):
        layout = "{}: {}\nPAUSE" if "PAUSE" in prompt else "{}: {}"
        shown = re.findall(rf"(?:e\.g\.|Action:) *({_NAME}): ", prompt)
        notation = json.dumps if example[1] == "{" else _as_values
    else:
        return None

    def form(thought: str, name: str, given: str) -> str:
        return f"Thought: {thought}\nAction: {layout.format(name, given)}"

    names = [*shown, *_offered_names(prompt)]
    final = next(filter(FINISHING_NAME.fullmatch, names), None)
    if final is None or "Final Answer:" in prompt:
        return React(_tools(names, prompt), form, notation, _labelled_answer(prompt))
    key = next(iter(_parameters(final, prompt).get("properties", ())), "answer")
    return React(
        _tools(names, prompt),
        form,
        notation,
        lambda thought, text: form(thought, final, notation({key: text})),
    )


def _labelled_answer(prompt: str) -> Callable[[str, str], str]:
    patterns = (r"(?i:final[ _]answer):", r"\b(?:Answer|ANSWER|Final|FINAL|AI):")
    found = next(filter(None, (re.search(pattern, prompt) for pattern in patterns)), None)
    label = "Final Answer:" if found is None or "Final Answer:" in prompt else found[0]
    return lambda thought, text: f"Thought: {thought}\n{label} {text}"


def _tools(names: list[str], prompt: str) -> tuple[ToolSpec, ...]:
    tools = tuple(
        ToolSpec(name, _description(name, prompt), _parameters(name, prompt))
        for name in dict.fromkeys(names)
        if name.lower() not in _FORMAT_WORDS
        and not (_PLACEHOLDER.fullmatch(name) or FINISHING_NAME.fullmatch(name))
    )
    return tools if tools or names else (_UNNAMED,)


def _offered_names(prompt: str) -> list[str]:
    if declared := re.findall(rf"Tool Name: ({_NAME})", prompt):
        return declared
    listing = re.search(
        r"(?:Action:|\"action\").*?(?:one of|one name of|values(?: that should.*? are)?:)"
        r"\W*?[\[(]?([\w ,|'\"-]+)",
        prompt,
    )
    if listing:
        listed = re.sub(r"\bor\b|\"Final Answer\"|\bthe\b.*", ",", listing[1])
        if names := re.findall(_NAME, listed):
            return names
    bullet = r"^\s*(?:(?:[-*>]|\d+[.)]) *)?[`*]*"
    inline = re.findall(r"(?:[Tt]ools?|[Aa]ctions)(?: available| are)?: *([^\n.]+)", prompt)
    return [
        *re.findall(rf"{bullet}({_NAME})\(", prompt, re.MULTILINE),
        *re.findall(rf"{bullet}([a-z_][\w-]*)[`*]*(?::| -)\s", prompt, re.MULTILINE),
        *re.findall(rf"^\s*(?:[-*>]|\d+[.)]) *[`*]*({_NAME})[`*]*(?:: |$)", prompt, re.MULTILINE),
        *re.findall(rf'"name": "({_NAME})"', prompt),
        *(
            name
            for line in inline
            for name in re.findall(rf"(?:^\[?|, )['\"]?({_NAME})['\"]?(?=[(,\]]|$)", line)
        ),
        *re.findall(rf"Action: ({_NAME})(?:\(|$)", prompt, re.MULTILINE),
    ]


def _description(name: str, prompt: str) -> str:
    found = re.search(rf"Tool Name: {re.escape(name)}\n.*?Tool Description: ([^\n]*)", prompt, re.S)
    return found[1] if found else ""


def _parameters(name: str, prompt: str) -> JsonSchema:
    name = re.escape(name)
    declared = re.search(rf"Tool Name: {name}\n.*?Tool Arg\w*: (?=\{{)", prompt, re.DOTALL)
    declared = declared or re.search(rf"^\W*{name}\b.*\bargs: (?=\{{)", prompt, re.MULTILINE)
    if declared and isinstance(schema := _literal(prompt[declared.end() :]), dict):
        if "properties" in schema:
            return schema
        return _object({key: _type_in(value) for key, value in schema.items()})
    definition = re.search(rf"\bdef {name}\(([^)\n]*)\)", prompt)
    if signature := definition or re.search(rf"\b{name}\(([^)\n]*)\)", prompt):
        flat = re.sub(r"\[[^\]]*\]", "", signature[1])
        if (types := re.findall(r"(?:^|,)\s*(\w+)(?:\s*:\s*(\w+))?", flat)) or not flat:
            return _object(dict(types))
    return {"type": "object", "additionalProperties": {"type": "string"}}


def _type_in(declaration: Any) -> str:
    return str(declaration.get("type") if isinstance(declaration, dict) else declaration)


def _object(types: dict[str, str]) -> JsonSchema:
    properties = {name: {"type": _JSON_TYPES.get(kind, "string")} for name, kind in types.items()}
    return {"type": "object", "properties": properties, "required": list(properties)}


def _literal(text: str) -> Any:
    """The value that the text starts with. Frameworks print either JSON or Python."""
    try:
        return json.JSONDecoder().raw_decode(text)[0]
    except ValueError:
        try:
            return ast.literal_eval(text.partition("\n")[0])
        except (ValueError, SyntaxError):
            return None
