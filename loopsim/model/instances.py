"""Values that satisfy a JSON Schema, for tool arguments, structured output and tool results."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Iterator, Mapping
from random import Random
from typing import Any

from loopsim.messages import JsonSchema
from loopsim.model.patterns import matching_text
from loopsim.model.words import phrase

_SHALLOW = 4  # below this depth, optional parts are left out so that recursion ends
_MAX_DEPTH = 16
_MAX_VALUES = 2_000
_MAX_LENGTH = 100_000
_FORMATS: dict[str, Callable[[Random], str]] = {
    "date": lambda r: f"2026-{r.randint(1, 12):02}-{r.randint(1, 28):02}",
    "time": lambda r: f"{r.randint(0, 23):02}:{r.randint(0, 59):02}:00Z",
    "date-time": lambda r: f"{_FORMATS['date'](r)}T{_FORMATS['time'](r)}",
    "duration": lambda r: f"PT{r.randint(1, 59)}M",
    "email": lambda r: f"{phrase(r, 1)}@{phrase(r, 1)}.example.com",
    "hostname": lambda r: f"{phrase(r, 1)}.invalid",
    "uri": lambda r: f"https://{phrase(r, 1)}.invalid/{phrase(r, 3).replace(' ', '/')}",
    "uuid": lambda r: str(uuid.UUID(int=r.getrandbits(128), version=4)),
    "ipv4": lambda r: f"192.0.2.{r.randint(1, 254)}",
    "ipv6": lambda r: f"2001:db8::{r.randint(1, 9999)}",
}
_FORMATS |= {"url": _FORMATS["uri"], "uuid4": _FORMATS["uuid"]}


def resolve(schema: Any, root: JsonSchema) -> Mapping[str, Any]:
    """The schema with its reference followed and its `allOf` merged."""
    for _ in range(_MAX_DEPTH):
        if not isinstance(schema, Mapping):
            return {}
        if isinstance(reference := schema.get("$ref"), str):
            target: Any = root
            for part in reference.split("/")[1:]:
                key = part.replace("~1", "/").replace("~0", "~")
                target = target.get(key) if isinstance(target, Mapping) else None
            parts, spent = [target], "$ref"
        elif isinstance(schema.get("allOf"), list):
            parts, spent = schema["allOf"], "allOf"
        else:
            return schema
        schema = {key: value for key, value in schema.items() if key != spent}
        for part in parts:
            if isinstance(part, Mapping):
                schema = _merge(part, schema)
    return {}


def _merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**base, **over}
    if properties := {**properties_of(base), **properties_of(over)}:
        merged["properties"] = properties
        merged["required"] = [*required_of(base), *required_of(over)]
    return merged


def properties_of(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    properties = schema.get("properties")
    return properties if isinstance(properties, Mapping) else {}


def required_of(schema: Mapping[str, Any]) -> list[str]:
    return [name for name in _listed(schema, "required") if isinstance(name, str)]


def _listed(schema: Mapping[str, Any], key: str) -> list[Any]:
    value = schema.get(key)
    return value if isinstance(value, list) else []


def _number(schema: Mapping[str, Any], key: str) -> float | None:
    value = schema.get(key)
    usable = isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e18
    return value if usable else None


def branches(schema: Any, root: JsonSchema) -> list[Mapping[str, Any]]:
    """The alternatives that a schema allows, with null last."""
    schema = resolve(schema, root)
    options = _listed(schema, "anyOf") or _listed(schema, "oneOf")
    options = options or [{"type": kind} for kind in _listed(schema, "type")]
    rest = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
    found = [_merge(rest, resolve(option, root)) for option in options] or [schema]
    return sorted(found, key=lambda option: option.get("type") == "null")


def fields(
    schema: JsonSchema, *, into_arrays: bool = False
) -> Iterator[tuple[str, list[Mapping[str, Any]]]]:
    """The name and alternatives of each property, down to a few levels."""
    level: list[Any] = [schema]
    for _ in range(_SHALLOW - 1):
        parents, level = level[:50], []
        for parent in parents:
            for option in branches(parent, schema):
                if into_arrays and "items" in option:
                    level.append(option["items"])
                for name, child in properties_of(option).items():
                    yield name, branches(child, schema)
                    level.append(child)


class Instance:
    """Builds one value.

    `text` supplies free strings. `fixed` pins properties by name. With `steady`, choices and
    numbers take their first or lowest value, so that only `fixed` decides where a loop goes.
    With `sparse`, a property that has a default keeps it.
    """

    def __init__(
        self,
        root: JsonSchema,
        random: Random,
        *,
        text: Callable[[], str] | None = None,
        fixed: Mapping[str, Any] | None = None,
        steady: bool = False,
        sparse: bool = False,
        number: int | None = None,
    ) -> None:
        self._root = root
        self._random = random
        self._text = text or (lambda: phrase(random, 5))
        self._fixed = fixed or {}
        self._steady = steady
        self._sparse = sparse
        self._preferred_number = number
        self._values_left = _MAX_VALUES

    def build(self) -> Any:
        return self._value(self._root, "", 0)

    def _value(self, schema: Any, name: str, depth: int) -> Any:
        self._values_left -= 1
        if name in self._fixed:
            return self._fixed[name]
        if depth > _MAX_DEPTH or self._values_left < 0:
            return None
        options = branches(schema, self._root)
        schema = options[0 if depth < _SHALLOW else -1]
        if "const" in schema:
            return schema["const"]
        if choices := _listed(schema, "enum"):
            return choices[0] if self._steady else self._random.choice(choices)
        if "anyOf" in schema or "oneOf" in schema:
            return self._value(schema, name, depth + 1)
        match schema.get("type") or ("object" if "properties" in schema or not depth else "string"):
            case "object":
                return self._object(schema, depth)
            case "array":
                return self._array(schema, depth)
            case "integer" | "number":
                return self._numeric(schema)
            case "boolean":
                return False
            case "null":
                return None
        return self._string(schema, name)

    def _object(self, schema: Mapping[str, Any], depth: int) -> dict[str, Any]:
        properties = properties_of(schema)
        names = required_of(schema)
        if depth < _SHALLOW and (self._steady or not names) and not self._sparse:
            names = [*properties, *names]
        names += [name for name in properties if name in self._fixed]
        if not self._steady:  # an argument that is pinned to nothing is left out
            names = [
                n for n in names if self._fixed.get(n, n) is not None or n in required_of(schema)
            ]
        values = schema.get("additionalProperties", self._steady)
        if not names and not properties and values and depth < _SHALLOW:
            return {"result": self._value(values, "result", depth + 1)}
        return {n: self._value(properties.get(n), n, depth + 1) for n in dict.fromkeys(names)}

    def _array(self, schema: Mapping[str, Any], depth: int) -> list[Any]:
        items = _listed(schema, "prefixItems") or _listed(schema, "items")
        least, most = _number(schema, "minItems") or 0, _number(schema, "maxItems")
        count = min(max(least, int(depth < _SHALLOW)), _MAX_VALUES if most is None else most)
        items = items + [schema.get("items")] * int(min(count, _MAX_VALUES) - len(items))
        return [self._value(item, "", depth + 1) for item in items]

    def _numeric(self, schema: Mapping[str, Any]) -> float:
        low, high = bounds(schema)
        step = abs(_number(schema, "multipleOf") or 1)
        if step < 1e-9 or high - low < step or math.ceil(low / step) * step > high:
            return (low + high) / 2 if schema.get("type") == "number" else math.ceil(low)
        if self._preferred_number is not None:
            wanted = self._preferred_number
        else:
            wanted = 0 if self._steady else self._random.randint(1, 999)
        if not low <= wanted <= high:
            wanted = int(low if self._steady else low + wanted % min(high - low + 1, 1e6))
        value = min(max(round(wanted / step), math.ceil(low / step)), math.floor(high / step))
        return value * step

    def _string(self, schema: Mapping[str, Any], name: str) -> str:
        least = int(min(max(_number(schema, "minLength") or 0, 0), _MAX_LENGTH))
        most = _number(schema, "maxLength")
        if isinstance(pattern := schema.get("pattern"), str):
            found = matching_text(pattern, self._random, least, most)
            if found is not None:
                return found
        hint = "" if self._steady else name.rpartition("_")[2]
        if make := _FORMATS.get(str(schema.get("format") or hint)):
            return make(self._random)
        text = self._text()
        while len(text) < least:
            text += " " + phrase(self._random, 8)
        return text if most is None else text[: int(most)]


def bounds(schema: Mapping[str, Any]) -> tuple[float, float]:
    """The lowest and highest value that a numeric schema allows."""
    nudge = 1 if schema.get("type") == "integer" else 1e-6
    low, high = _number(schema, "minimum"), _number(schema, "maximum")
    if (above := _number(schema, "exclusiveMinimum")) is not None:
        low = above + nudge
    if (below := _number(schema, "exclusiveMaximum")) is not None:
        high = below - nudge
    return -1e18 if low is None else low, 1e18 if high is None else high
