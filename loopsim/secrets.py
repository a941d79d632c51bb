"""What counts as a secret, and how to find one in text however it is escaped."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

# Replacing a shorter value everywhere would wreck ordinary text and numbers.
_SHORTEST_SECRET, _SHORTEST_NUMBER = 6, 8

_SECRET_NAME = re.compile(
    r"(?:key|token|secret|passw(?:or)?d|passphrase|credentials?|cookie|signature)(?:$|[_-])"
    r"|(?:^|[_-])(?:auth|authorization|pass|pat|sig|dsn|jwt|bearer|webhook|connection.string)"
    r"(?:$|[_-]ur[li]$)|.[_-]pwd$",
    re.I,
)
_ACCOUNT_NAME = re.compile(
    r"(?:^|[_-])(?:account|org|organi[sz]ation|project|tenant|workspace|subscription|session)"
    r"(?:[_-]?id)?$",
    re.I,
)
_PLAIN_WORD = re.compile("[A-Z]?[a-z]{1,11}")
_ABOUT_A_SECRET = re.compile(
    r"[_-](?:file|path|dir|name|type|limit|budget|count|ttl|header|env)$|^idempotency|ratelimit",
    re.I,
)
_COOKIE_VALUES = {
    "cookie": re.compile(r'(?:^|;)[^=;]+="?([^;"]+)'),
    "set-cookie": re.compile(r'(?:^|,)\s*[^=;,\s]+="?([^;,"]+)'),  # commas join several
}
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_URL_USER = re.compile(r"^\w+://([^/:@\s]+)@")
_URL_PROJECT = re.compile(r"/projects/([^/?#]+)/locations/")
_URL_PARAMETER = re.compile(r"[?&]([^=&#]+)=([^&#]+)")

_QUOTE = r'\\*+"'
_FIELDS = (
    "api_key|apiKey|api-key|access_token|refresh_token|id_token|authorization_token|client_secret"
    "|private_key|password|safety_identifier|organization_id|account_id"
)
# Most start with fixed text, which the regex engine finds quickly. The last group is the secret.
SHAPES = tuple(
    re.compile(pattern)
    for pattern in (
        r"sk-(?:(?<![A-Za-z0-9]sk-)|(?<=\\[nrt]sk-)|(?<=%[0-9A-F]{2}sk-))[A-Za-z0-9_*-]{16,}",
        r"AIza[\w-]{30,}",
        r"ya29\.[\w.-]{20,}",
        r"A[KS]IA[A-Z0-9]{16}\b",
        r"gh[pousr]_[A-Za-z0-9]{30,}",
        r"github_pat_\w{30,}",
        r"xox[abprs]-[\w-]{10,}",
        r"hf_[A-Za-z0-9]{30,}",
        r"gsk_[A-Za-z0-9]{30,}",
        r"org-[A-Za-z0-9]{20,}",
        r"proj_[A-Za-z0-9]{20,}",
        r"eyJ(?<![A-Za-mo-z0-9_-]eyJ)[\w-]{10,4096}+\.eyJ[\w-]+\.[\w-]+",
        r"Bearer ([\w.~+/=-]{16,})",
        r'-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[^"-]|-(?!----))++-----END [A-Z ]*PRIVATE KEY-----',
        r'://[^/:@\s"\\]{0,128}:([^/@\s"\\]{1,256})@',
        # A JSON field at any depth of quoting: group 1 is the backslashes before each quote.
        rf'"(?:{_FIELDS})(\\*+)"\s*:\s*\1"((?:[^"\\]|\1\\\1["\\]|(?!\1")\\.)++)',
        *(rf'{start}(?:{_FIELDS})=([^&\s"\\]+)' for start in ("[?&]", r"\A")),
    )
)
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export +)?([\w.]+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|(.*?)(?: +#.*)?$)""", re.M
)
_KEY_NAME = re.compile(r"(KEY|KEY_ID|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$", re.IGNORECASE)
_KEY_SHAPE = re.compile(r"\b(sk-|AIza|gh[pousr]_|xox[abp]-|hf_)[\w-]{16,}")
_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t"}


def is_secret(name: str, value: str) -> bool:
    if _ACCOUNT_NAME.search(name):
        return not _PLAIN_WORD.fullmatch(value)  # a project called "default" identifies no one
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def is_distinctive(value: str) -> bool:
    return len(value) >= (_SHORTEST_NUMBER if value.isdigit() else _SHORTEST_SECRET)


def in_environment(environ: Mapping[str, str]) -> Iterator[str]:
    for name, value in environ.items():
        if is_secret(name, value):
            yield value.strip()
        yield from map(unquote, _URL_PASSWORD.findall(value))


def env_files(folders: Iterable[Path]) -> Iterator[dict[str, str]]:
    """The variables of each .env file, which an agent may read without exporting them."""
    for file in (file for folder in folders for file in folder.glob(".env*")):
        with suppress(OSError):
            if file.is_file() and not file.name.endswith(("example", "sample", "template")):
                found = _ASSIGNMENT.findall(file.read_text("utf-8-sig", "replace"))
                yield {name: "".join(values) for name, *values in found}


def in_headers(headers: Mapping[str, str]) -> Iterator[str]:
    for name, value in headers.items():
        if name.lower() not in _COOKIE_VALUES and is_secret(name, value):
            yield re.sub(r"(?i)^(?:bearer|basic|token)\s+", "", value.strip())


def in_cookies(headers: Mapping[str, str]) -> Iterator[str]:
    for name, value in headers.items():
        if pattern := _COOKIE_VALUES.get(name.lower()):
            yield from (
                found for found in pattern.findall(value) if not _PLAIN_WORD.fullmatch(found)
            )


def url_spans(url: str) -> Iterator[tuple[int, int]]:
    """Where a URL holds a secret, which its place gives away however short it is."""
    for pattern in (_URL_PASSWORD, _URL_USER, _URL_PROJECT):
        yield from (match.span(1) for match in pattern.finditer(url))
    for match in _URL_PARAMETER.finditer(url):
        if is_secret(match[1], match[2]) or match[1] == "code":
            yield match.span(2)


def spellings(secret: str) -> re.Pattern[str]:
    """Matches the value as it is, JSON-escaped to any depth, or URL-escaped."""
    if _PLAIN_WORD.fullmatch(secret):  # a password of "password" must leave JSON keys alone
        return re.compile(rf"{secret}(?![a-z]|{_QUOTE}\s*:)")
    return re.compile("".join(map(_spellings_of, re.findall(r"(?s)\\+|.", secret))))


def _spellings_of(char: str) -> str:
    if char.startswith("\\"):  # a whole run of them, or the ways to divide it are exponential
        doubled = "|".join(rf"\\{{{len(char) * times}}}" for times in (8, 4, 2, 1))
        return f"(?:{doubled}|(?:%(?:25)?5[Cc]){{{len(char)}}})"
    if char.isascii() and char.isalnum():
        return char
    units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    forms = [
        "".join(rf"\\{{1,8}}u(?i:{unit})" for unit in units),
        "".join(f"%(?:25)?(?i:{byte:02x})" for byte in char.encode(errors="surrogateescape")),
        rf"\\{{0,7}}{re.escape(char)}" if char in '"/' else re.escape(char),
    ]
    if char in _SHORT_ESCAPES:
        forms.append(rf"\\{{1,8}}{_SHORT_ESCAPES[char]}")
    if char == " ":
        forms.append(r"\+")
    return f"(?:{'|'.join(forms)})"


def redact(text: str) -> str:
    """The text without keys, such as those that the target loaded from a file of its own."""
    for value in set(secrets_in(os.environ).values()):
        text = text.replace(value, "<redacted>")
    return _KEY_SHAPE.sub("<redacted>", text)


def secrets_in(environ: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environ.items()
        if _KEY_NAME.search(name) and len(value) >= 8 and not value.isdigit()
    }
