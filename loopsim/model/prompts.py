"""What a request's prompts ask for: which agent is speaking, in what format, with which words."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any
from zlib import crc32

from loopsim.messages import JsonSchema, Request
from loopsim.model.words import WORD, WORD_SET, is_generated

_PROMPT_CHARS = 30_000
_LEADING_WORDS = 6
_CALENDAR = frozenset(
    name[:length]
    for name in re.findall(
        r"\w+",
        "january february march april may june july august september october november december "
        "monday tuesday wednesday thursday friday saturday sunday am pm",
    )
    for length in (3, None)
)
_ID = re.compile(r"(?<!\S)[^\s\d]*+\d\S*")
_QUOTED = re.compile(r"""(?<!\w)["'`“‘]([^"'`“”‘’\n{}]{2,40})["'`”’](?!\w)(?!\s*:)""")  # noqa: RUF001
_KEY_AND_HINT = re.compile(r"""["']([A-Za-z_][\w -]{0,40})["']\s*:\s*""")
_NAMED_KEYS = re.compile(r"\b(?:keys?|fields?|propert(?:y|ies))\b:?([^.\n]*)", re.IGNORECASE)
_CHOICES = re.compile(
    r"(?i:one of|from|options|between|either|answer|reply|respond|:)(?: with| only)*\W+"
    r"([\w-]+(?:(?:,? or |, |/)[\w-]+)+)"
)
_SCALE = re.compile(r"(?<![\d.-])([01])(?:-| to | and )(10|100|5|1)(?![\d-])")
_NUMERIC_NAME = re.compile(r"(\w+_)?(age|count|score|year|price|amount|rating|confidence|total)")
_FILLER = {"and", "or", "a", "an", "the", "named", "called", "with", "only", "exactly", "of", "is"}


def prompt_text(request: Request) -> str:
    """The loop's own instructions: the system prompt, and its first and last message."""
    own = [m.text for m in (*request.messages[:2], *request.messages[2:][-1:]) if m.role == "user"]
    return "\n".join(text[:_PROMPT_CHARS] for text in (request.system, *own))


def skeleton(text: str) -> list[str]:
    """The words of a prompt, with dates, counters, ids and the fakes' own text set aside."""
    words = WORD.findall(_ID.sub(" ", text[:_PROMPT_CHARS]).lower())
    return [word for word in words if word not in WORD_SET and word not in _CALENDAR]


def role_key(request: Request) -> str:
    """The same for every request that one agent makes."""
    if request.system or request.tools or not request.messages:
        voice = sorted(set(skeleton(request.system)))
    else:
        voice = skeleton(request.messages[0].text[:400])[:_LEADING_WORDS]
    tools = [] if request.tool_choice == "none" else sorted(tool.name for tool in request.tools)
    return f"{crc32(repr((voice, tools, request.output_schema)).encode()):08x}"


def asked_schema(request: Request) -> JsonSchema | None:
    """The schema that a text reply must satisfy, whether it is declared or only described."""
    declared = request.output_schema
    if declared is not None and set(declared) - {"type", "additionalProperties"}:
        return declared
    if request.tool_choice == "required":
        return declared  # any JSON in the prompt shows how to call a tool
    prompt = prompt_text(request)
    if declared is None and "json" not in prompt.lower() and not re.search(r'\{\s*"\w+":', prompt):
        return None
    described = _embedded_schema(prompt) or _schema_from_examples(prompt)
    if described is None and re.search(r"\b(?:in|as|with|only|valid|return|a)\s+JSON", prompt):
        described = {"type": "array" if re.search(r"JSON (array|list)", prompt) else "object"}
    return described or declared


def _embedded_schema(prompt: str) -> JsonSchema | None:
    """The last JSON Schema in the prompt: format instructions put their examples first."""
    found, end = None, 0
    for brace in list(re.finditer(r'\{\s*"', prompt))[:200]:
        if brace.start() < end:
            continue
        try:
            value, end = json.JSONDecoder().raw_decode(prompt, brace.start())
        except (ValueError, RecursionError):
            continue
        if isinstance(value.get("properties"), dict) and ("required" in value or "type" in value):
            found = value
    return found


def _schema_from_examples(prompt: str) -> JsonSchema | None:
    """A schema from sketches such as {"verdict": "approve" | "revise", "score": <0-10>}."""
    lines = "\n".join(line for line in prompt.splitlines() if not _is_echo(line))
    properties: dict[str, Any] = {}
    if "{" in lines:
        _, *parts = _KEY_AND_HINT.split(lines[lines.index("{") :])
        for name, hint in zip(parts[::2], parts[1::2], strict=True):
            schema = _schema_from_hint(hint)
            earlier = properties.setdefault(name, schema)
            if schema.get("examples") and earlier.get("examples") not in (None, schema["examples"]):
                earlier["enum"] = list(dict.fromkeys(earlier.get("enum", earlier["examples"])))
                earlier["enum"] += [v for v in schema["examples"] if v not in earlier["enum"]]
    if not properties:
        properties = dict(_named_keys(lines))
    if not properties:
        return None
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    is_list = re.search(r"JSON (array|list)|(?<!: )(?<!:)\[\s*\{", lines)
    return {"type": "array", "items": schema} if is_list else schema


def _is_echo(line: str) -> bool:
    return is_generated(line) and len(line) < 400 and line.lstrip().startswith("{")


def _schema_from_hint(hint: str) -> dict[str, Any]:
    hint = re.split(r"[}\n]", hint.strip() or "x", maxsplit=1)[0].strip(" ,")
    if hint.startswith("{") or not hint:
        return {"type": "object", "additionalProperties": False}
    if hint.startswith("[") or re.match(r"<?(list|array)", hint):
        return {"type": "array", "items": {"type": "string"}}
    if re.match(r"<?(true|false|bool)", hint, re.IGNORECASE):
        return {"type": "boolean"}
    if re.match(r"<?(-?\d|int|float|number)", hint):
        return {"type": "integer"}
    options = [part.strip(" \"'<>") for part in re.split(r"\||\bor\b|/", hint)]
    if all(re.fullmatch(r"[A-Za-z][\w-]*", option) for option in options):
        key = "enum" if len(options) > 1 else "examples"
        return {"type": "string", key: options}
    return {"type": "string"}


def _named_keys(prompt: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Properties from prose such as: JSON with the keys name (string) and age (integer)."""
    for listing in _NAMED_KEYS.findall(prompt):
        for name, hint in re.findall(r"([A-Za-z_]\w*)[\"'`]?\s*(?:\(([^)]*)\))?", listing):
            if name.lower() not in _FILLER:
                guess = "int" if _NUMERIC_NAME.fullmatch(name) else "str"
                yield name, _schema_from_hint(re.sub(r"^an? ", "", hint) or guess)
    for name in re.findall(r"""["'`](\w+)["'`]\s+(?:key|field|property)""", prompt):
        yield name, {"type": "string"}


def listed_choices(prompt: str) -> list[str]:
    """The words in lists such as "one of: a, b or c"."""
    return [
        name.strip()
        for names in _CHOICES.findall(prompt)
        for name in re.split(r",|/|\bor\b", names)
        if re.fullmatch(r"\s*[\w-]+\s*", name)
    ]


def signal_templates(prompt: str) -> Iterator[tuple[str, str]]:
    """Words that a prompt may want the model to say, each with a reply that says it."""
    tags = dict(re.findall(r"<(\w+)>([^<]{0,80})</\1>", prompt))
    for tag, inside in tags.items():
        rest = "".join(f"\n<{other}>{{}}</{other}>" for other in tags if other != tag)
        for choice in re.findall(r"\b[A-Z][A-Z_]+\b", inside):
            yield f"<{tag}>", f"<{tag}>{choice}</{tag}>{rest}"
        yield f"<{tag}>", f"<{tag}>{{}}</{tag}>"
    shouted = re.findall(
        r"(?<![\w<\[])[<\[]{0,2}[A-Z][A-Z_-]+(?: [A-Z][A-Z_]+)*\b[>\]]{0,2}", prompt
    )
    labels = re.findall(r"\b((?:Final )?(?:Answer|Result|Verdict|Decision|Status)):", prompt)
    told = re.findall(r"\b(?:say|reply|respond|answer|word)(?: with)?(?: only)? (\w+)", prompt)
    listed = [
        *listed_choices(prompt),
        *re.findall(r"^\s*[-*] (\w+)(?::| -) ", prompt, re.MULTILINE),
    ]
    for word in dict.fromkeys([*_QUOTED.findall(prompt), *shouted, *labels, *listed, *told]):
        if word in ("JSON", "AI", "API", "URL") or word in _FILLER or is_generated(word):
            continue
        label = re.split(r"\s*(?:<\w|\.\.\.)", word)[0].rstrip(": ") or word
        if f"{label}:" in prompt:
            for choice in _choices_after(label, prompt):
                yield label, f"{label}: {choice}"
            yield label, f"{label}: {{}}"
        if label == word:
            yield word, word
    if scale := _SCALE.search(prompt):
        yield from ((scale[0], number) for number in (scale[2], scale[1]))
    if listing := re.search(r"JSON (array|list)", prompt):
        yield listing[0], "[]"


def _choices_after(label: str, prompt: str) -> list[str]:
    """What may follow a label, as in "VERDICT: PASS" or "SCORE: <0-10>"."""
    after = re.findall(re.escape(label) + r":\s*<?([A-Z]{2,}(?:(?:\||/| or )[A-Z]+)*\b|\d)", prompt)
    found = [choice for text in after for choice in re.split(r"\||/| or ", text)]
    numeric = any(choice.isdigit() for choice in found) or "score" in label.lower()
    return [choice for choice in found if not choice.isdigit()] + (["10", "1"] if numeric else [])
