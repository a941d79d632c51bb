"""Reading a YAML file that a person wrote, with errors that name the file, line and key."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from loopsim.errors import UsageError, did_you_mean
from loopsim.safe_yaml import load_yaml

MAX_FILE_BYTES = 1_000_000
Model = TypeVar("Model", bound=BaseModel)


def read_text(file: Path, kind: str) -> str:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"{file}: a {kind} file may hold at most {MAX_FILE_BYTES:,} bytes.")
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{file}: not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}.") from None


def read_document(file: Path, model: type[Model], kind: str, version: int) -> Model:
    text = read_text(file, kind)
    try:
        data = load_yaml(text)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{file}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{file}: not valid YAML: {error}") from None
    if not isinstance(data, dict):
        what = "is empty" if data is None else "is not a mapping"
        keys = ", ".join(model.model_json_schema()["properties"])
        raise UsageError(f"{file}: {what}. A {kind} has the keys {keys}.")
    if isinstance(data.get("version"), int) and data["version"] > version:
        raise UsageError(f"{file}: format version {data['version']} needs a newer loopsim.")
    root = yaml.compose(text, yaml.CSafeLoader)
    if twice := _repeated_key(root):
        raise UsageError(
            f"{file}:{twice.start_mark.line + 1}: the key {twice.value!r} is given twice."
        )
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, which is the less useful message.
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        number, key = _locate(root, problem["loc"])
        raise UsageError(f"{file}:{number}: {_explain(problem, key, model, version)}") from None


def _repeated_key(node: yaml.Node | None) -> yaml.Node | None:
    """YAML keeps the last of two equal keys, which would drop the first without a word."""
    children = node.value if isinstance(node, yaml.SequenceNode) else []
    if isinstance(node, yaml.MappingNode):
        first: dict[str, yaml.Node] = {}
        for key, child in node.value:
            if first.setdefault(str(key.value), key) is not key:
                return key  # type: ignore[no-any-return]
            children.append(child)
    return next(filter(None, map(_repeated_key, children)), None)


def _locate(node: yaml.Node | None, path: Sequence[str | int]) -> tuple[int, str]:
    line, key = 0, ""
    for part in path:
        if isinstance(node, yaml.MappingNode):
            for name, child in node.value:
                if name.value == str(part):
                    node, line, key = child, name.start_mark.line, name.value
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            node = node.value[part]
            line = node.start_mark.line
    return line + 1, key


def _keys_beside(path: Sequence[str | int], model: type[BaseModel]) -> list[str]:
    """Those of the mapping that the path ends in."""
    schema = owner = model.model_json_schema()
    for part in path[:-1]:
        inner: Any = owner.get("properties", {}).get(part)
        if name := re.search(r"#/\$defs/(\w+)", str(inner)):
            owner = schema["$defs"][name[1]]
    return list(owner["properties"])


def _explain(problem: ErrorDetails, key: str, model: type[BaseModel], version: int) -> str:
    path = problem["loc"]
    match problem["type"]:
        case "extra_forbidden":
            known = _keys_beside(path, model)
            hint = did_you_mean(key, known) or f" The keys are: {', '.join(known)}."
            return f"unknown key {key!r}.{hint}"
        case "missing":
            example = f" Add 'version: {version}'." if path == ("version",) else ""
            return f"the key {path[-1]!r} is missing.{example}"
        case "literal_error" | "enum":
            expected = problem["ctx"]["expected"]
            hint = did_you_mean(str(problem["input"]), re.findall(r"'([^']+)'", expected))
            return f"{key}: {problem['input']!r} is not one of {expected}.{hint}"
        case "string_pattern_mismatch":
            like = {"id": "'endless-tools/my-case'", "function": "'module:name'"}
            return f"{key}: {problem['input']!r} should look like {like.get(key, 'some text')}."
        case "tuple_type" | "list_type":
            return f"{key}: expected a list, with a dash before each entry."
        case "string_type":
            return f"{key}: expected text. Put it in quotes."
        case "model_type" | "dict_type":
            return f"{key}: expected keys and values."
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}." if key else f"{message}."
