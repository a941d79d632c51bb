"""What counts as a secret, and how to find one in text however it is escaped.

These are the only such rules. Cassettes, reports, `rerun:` lines and a run's environment use them.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote, unquote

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

_URL_TAIL = re.compile(r"://[^/\s]+/([^?#\s]{8,})")
_LOOKS_RANDOM = re.compile(r"(?=[A-Za-z0-9]*\d)(?=[A-Za-z0-9]*[A-Za-z])[A-Za-z0-9]{16,}")
_ENDS_LIKE_A_KEY = re.compile(r"(key|key_id|token|secret|passw(?:or)?d|_pass|credentials?)$", re.I)

_QUOTE = r'\\*+"'
# Each shape is under some text that it must hold, which is quick to look for. Its last group, or
# else all of it, is the secret.
_SHAPES = {
    "sk-": r"sk-(?:(?<![A-Za-z0-9]sk-)|(?<=\\[nrt]sk-)|(?<=%[0-9A-F]{2}sk-))[A-Za-z0-9_*-]{16,}",
    "AIza": r"AIza[\w-]{30,}",
    "ya29.": r"ya29\.[\w.-]{20,}",
    "IA": r"A[KS]IA[A-Z0-9]{16}\b",
    "gh": r"gh[pousr]_[A-Za-z0-9]{16,}",
    "_pat_": r"github_pat_\w{30,}",
    "xox": r"xox[abprs]-[\w-]{10,}",
    "_live_": r"[rs]k_live_\w{8,}",
    "_test_": r"[rs]k_test_[A-Za-z0-9]{16,}",
    "SG.": r"SG\.[\w-]{16,}\.[\w-]{16,}",
    **{start: start + "[A-Za-z0-9]{20,}" for start in ("hf_", "gsk_", "whsec_", "npm_", "r8_")},
    **{start: start + "[A-Za-z0-9]{20,}" for start in ("org-", "proj_", "xai-", "pplx-")},
    **{start: start + r"[\w-]{20,}" for start in ("glpat-", "tvly-", "lsv2_", "sq0atp-", "nvapi-")},
    "eyJ": r"eyJ(?<![A-Za-mo-z0-9_-]eyJ)[\w-]{10,4096}+\.eyJ[\w-]+\.[\w-]+",
    "earer ": r"earer (?<=[Bb]earer )([\w.~+/=-]{16,}|(?=[\w.-]*\d)[\w.~+/=-]{8,})",
    # Base64, which unlike a word has a capital, a digit or a sign after its first letter.
    "Basic ": r"Basic ((?=[A-Za-z][a-z]*+[A-Z\d+=])(?![A-Z/]+\b)(?:[A-Za-z\d+/=]{4}){2,}+)(?!\w)",
    "PRIVATE KEY": (
        r'-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[^"-]|-(?!----))++-----END [A-Z ]*PRIVATE KEY-----'
    ),
    "@": r'://[^/:@\s"\\]{0,128}:([^/@\s"\\]{1,256})@',
    "hook": r"hook(?:s\.[\w.-]{1,99}|s?(?:b2)?)/((?=[\w/@.-]{0,200}?[A-Za-z0-9]{16})[\w/@.-]*\w)",
    "/bot": r"/bot(\d+:[\w-]{30,})",
    "=": r"[?&;](?:(?<=&amp;)|(?<!;))(?:key|sig|signature|auth)=([^&\s\"'\\]+)",
}
# How the name of a field that holds a secret ends. A bare "key" is too common to count.
_FIELD_ENDINGS = {
    "key": "key(?:(?<=apikey)|(?<=api.key)|(?<=secret.key)|(?<=secretkey)|(?<=access.key)"
    "|(?<=accesskey)|(?<=private.key)|(?<=privatekey)|(?<=accountkey))",
    # Not a place in a list, nor a piece of text, which is short.
    "token": r"token(?<!page.token)(?<!pagetoken)(?<!next.token)(?<!nexttoken)"
    r"""(?!(?<![_a-z-]token)\\*+["']:\s?\\*+["'][^"'\\]{0,15}["'\\])""",
    "pass": "pass(?:word|wd|phrase)",
    "pwd": "pwd(?<=[;_]pwd)",
    "secret": "secret",
    "authorization": "authorization",
    "credential": "credentials?",
    "_id": '_id(?:(?<=organization_id)|(?<=account_id)|(?<=safety_id)entifier)(?=[\\\\"=])',
}
_FIELD_VALUES = (
    # JSON at any depth of quoting: the first group is the backslashes before each quote.
    r'(\\*+)"\s*:\s*\1"((?:[^"\\]|\1\\\1["\\]|(?!\1")\\.)++)',
    r"""(?:\\*+')?\s?[:=]\s?b?\\*+'([^\s'"\\,][^'"\\\n]{0,256})(?=\\*+')""",
    r"""\s?=\s?\\*+"([^\s'"\\,:}\]][^"\\\n]{0,256})(?=\\*+")""",
    # As in a URL or a connection string, but not code that passes a variable on.
    r"""=(?![a-z_.]*+[,()\[{$<]|none\b)([^&;\s'"\\]+)""",
)
_PATTERNS = [(sign, re.compile(shape)) for sign, shape in _SHAPES.items()]
_FIELDS = [
    (sign, re.compile(f"{ending}(?:{'|'.join(_FIELD_VALUES)})"))
    for sign, ending in _FIELD_ENDINGS.items()
]
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export +)?([\w.]+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|(.*?)(?: +#.*)?$)""", re.M
)
_NOT_SECRETS = ("enabled", "disabled", "default")
_KNOWN_BY_ITS_START = 12  # characters, since an excerpt may have cut the rest off
_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t"}

Span = tuple[int, int]
_remembered: set[str] = set()


def is_secret(name: str, value: str) -> bool:
    if _ACCOUNT_NAME.search(name):
        return not _PLAIN_WORD.fullmatch(value)  # a project called "default" identifies no one
    return bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)


def is_distinctive(value: str) -> bool:
    return len(value) >= (_SHORTEST_NUMBER if value.isdigit() else _SHORTEST_SECRET)


def is_url(value: str) -> bool:
    return re.match(r"[\w+]+://\S*$", value) is not None


def shaped(text: str) -> list[Span]:
    """Where the text holds what its shape, or its field's name, shows to be a secret."""
    found = [m for sign, pattern in _PATTERNS if sign in text for m in pattern.finditer(text)]
    if ":" in text or "=" in text:
        lower = text.lower() if text.isascii() else text.encode("ascii", "replace").decode().lower()
        found += [m for sign, pattern in _FIELDS if sign in lower for m in pattern.finditer(lower)]
    return [match.span(match.lastindex or 0) for match in found]


def in_variable(name: str, value: str) -> list[str]:
    """The secrets in it: all of its value, or the parts of an address that let one in."""
    value, spans = value.strip(), shaped(value.strip())
    is_named = bool(_SECRET_NAME.search(name)) and not _ABOUT_A_SECRET.search(name)
    if is_url(value):
        spans += [
            match.span(1)
            for match in _URL_USER.finditer(value)
            if is_named or _LOOKS_RANDOM.search(match[1])
        ]
        if is_named and not spans:
            spans += [match.span(1) for match in _URL_TAIL.finditer(value)]
    elif _ENDS_LIKE_A_KEY.search(name) or (is_named and len(value) >= 16 and value[0] != "/"):
        return [value] if is_distinctive(value) and value.lower() not in _NOT_SECRETS else []
    return [value[start:end] for start, end in spans]


def in_environment(environ: Mapping[str, str], *, is_private: bool = False) -> Iterator[str]:
    """A private set, such as a .env file's, may hold a key under any name."""
    for name, value in environ.items():
        for secret in in_variable(name, value):
            yield from {secret, unquote(secret)}
        if is_private and not is_url(value) and value[:1] != "/" and _LOOKS_RANDOM.search(value):
            yield value.strip()


def identifying(environ: Mapping[str, str]) -> Iterator[str]:
    """What a stored file must not hold either, such as the name of an account."""
    for name, value in environ.items():
        if is_secret(name, value) and not (is_url(value) and in_variable(name, value)):
            yield value.strip()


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


def remember(variables: Mapping[str, str] | None = None, folders: Iterable[Path] = ()) -> None:
    """Have `redact` know the secrets among these too, and those in these folders' .env files."""
    for each in (variables or {}, *env_files(set(folders))):
        _remembered.update(in_environment(each, is_private=True))
    _known.cache_clear()


@lru_cache(maxsize=1)
def _known(_: object) -> list[str]:
    found = {*_remembered, *in_environment(os.environ)}
    forms = {
        form for s in found for form in (s, quote(s, safe="", errors="replace"), repr(s)[1:-1])
    }
    return [
        s for s in forms if len(s) >= (8 if _PLAIN_WORD.fullmatch(s) else 0) and is_distinctive(s)
    ]


def redact(text: str) -> str:
    """The text as it may be shown: without what is known, or looks like, a secret."""
    spans = shaped(text)
    for secret in _known(tuple(vars(os.environ).get("_data", os.environ).values())):
        start = secret[:_KNOWN_BY_ITS_START] if _LOOKS_RANDOM.search(secret[:32]) else secret
        at = text.find(start)
        while at >= 0:
            size = next(n for n in range(len(secret), 0, -1) if text.startswith(secret[:n], at))
            spans.append((at, at + size))
            at = text.find(start, at + 1)
    edges = [0, *(edge for span in merged(spans) for edge in span), len(text)]
    return "<redacted>".join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap made one."""
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start < result[-1][1]:
            start, earlier_end = result.pop()
            end = max(end, earlier_end)
        result.append((start, end))
    return result


def redact_words(words: Sequence[str]) -> list[str]:
    """A command line, where `NAME=VALUE` and `--name VALUE` say what a value is."""
    for before, word in pairwise(["", *words]):
        name, equals, value = word.partition("=")
        if equals and (before == "--env" or name.startswith("-")):
            remember({name: value})
        elif before.startswith("--"):
            _remembered.update(in_variable(before, word))
    _known.cache_clear()
    return [redact(word) for word in words]
