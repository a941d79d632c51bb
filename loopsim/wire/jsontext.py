"""Reading JSON that nobody has vouched for, and writing it fast."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from zlib import crc32

from pydantic_core import from_json, to_json

from loopsim.messages import ErrorKind, Failure

Json = dict[str, Any]
T = TypeVar("T")

# What walking a document of the wrong shape can raise.
SHAPE_ERRORS = (TypeError, ValueError, LookupError, AttributeError, RuntimeError)

# A content part with one of these keys, or of one of these types, is not text.
_MEDIA = {
    *("image", "image_url", "input_image", "computer_screenshot", "audio", "input_audio", "video"),
    *("document", "file", "input_file", "inlineData", "fileData"),
}
_TYPE_NAMES = {
    str: "a string",
    int: "an integer",
    float: "a decimal number",
    bool: "a boolean",
    list: "an array",
    dict: "an object",
    type(None): "null",
}


class WireError(ValueError):
    """A request that the provider would refuse, in the provider's words."""

    def __init__(
        self,
        message: str,
        *,
        kind: ErrorKind = ErrorKind.INVALID_REQUEST,
        code: str | None = None,
        param: str | None = None,
    ) -> None:
        super().__init__(message)
        self.failure = Failure(kind, message)
        self.code = code
        self.param = param


@contextmanager
def as_wire_error() -> Iterator[None]:
    try:
        yield
    except WireError:
        raise
    except SHAPE_ERRORS as error:
        raise WireError(f"The request body is malformed: {error}") from error


def parse_object(body: bytes) -> Json:
    try:
        document = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise WireError(f"We could not parse the JSON body of your request: {error}") from None
    return expect(document, dict, "body")


def dump_text(value: Any) -> str:
    return to_json(value).decode()


def expect(value: Any, kind: type[T], name: str) -> T:
    if isinstance(value, kind):
        return value
    raise WireError(
        f"Invalid type for '{name}': expected {_TYPE_NAMES[kind]}, "
        f"but got {_TYPE_NAMES[type(value)]} instead.",
        code="invalid_type",
        param=name,
    )


def optional(source: Json, key: str, kind: type[T]) -> T:
    """The field, or the empty value of its type where it is absent or null."""
    value = source.get(key)
    return kind() if value is None else expect(value, kind, key)


def required(source: Json, key: str, kind: type[T]) -> T:
    if source.get(key) is None:
        raise WireError(
            f"Missing required parameter: '{key}'.", code="missing_required_parameter", param=key
        )
    return expect(source[key], kind, key)


def count(source: Any, *path: str) -> int:
    """A token count, where anything but a number counts as none."""
    for key in path:
        source = source.get(key) if isinstance(source, dict) else None
    return int(source) if isinstance(source, int | float) and 0 < source < 2**63 else 0


def text_of(content: Any, name: str = "content") -> str:
    """The text of a string or of a list of content parts. Images and files have none."""
    if content is None or isinstance(content, str):
        return content or ""
    texts = []
    for part in expect(content, list, name):
        text = part if isinstance(part, str) else expect(part, dict, name).get("text")
        if text := text or (isinstance(part, dict) and part.get("refusal")):
            texts.append(expect(text, str, "text"))
    return "\n".join(texts)


def as_text(value: Any) -> str:
    """A tool's result or arguments, which may be text, content parts or any other JSON."""
    if isinstance(value, dict) and value.get("type") == "computer_screenshot":
        return ""
    is_content = isinstance(value, list) and all(
        isinstance(part, dict) and (isinstance(part.get("text"), str) or _is_media(part))
        for part in value
    )
    return text_of(value) if is_content or isinstance(value, str | None) else dump_text(value)


def media_of(content: Any) -> tuple[str, ...]:
    """A digest of each image, sound or file among content parts."""
    if isinstance(content, str):
        return ()
    parts = content if isinstance(content, list) else [content]
    return tuple(
        digest({key: value for key, value in part.items() if key != "cache_control"})
        for part in parts
        if isinstance(part, dict) and _is_media(part)
    )


def _is_media(part: Json) -> bool:
    kind = part.get("type")
    if kind is None:
        return any(isinstance(part[key], dict) for key in part.keys() & _MEDIA)
    return isinstance(kind, str) and kind in _MEDIA


def digest(value: Any) -> str:
    return f"{crc32(to_json(value)):08x}"


def salvaged_arguments(arguments: str) -> Json:
    return object_arguments(arguments, partial=True) or {}


def object_arguments(arguments: str, *, partial: bool = False) -> Json | None:
    """Arguments for an API that carries them as an object; None if they do not form one."""
    try:
        value = from_json(arguments, allow_partial=partial, allow_inf_nan=False)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
