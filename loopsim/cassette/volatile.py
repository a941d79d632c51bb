"""Which differences between a recorded and a live request are not changes."""

from __future__ import annotations

import base64
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import zip_longest
from typing import Any, NamedTuple

from loopsim.cassette.delta import shared_ends
from loopsim.cassette.scrub import PLACEHOLDER

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},?\ )?"
_HEX = "[0-9a-fA-F]"
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:\ ?[AP]M)?(?:Z|[+-]\d\d:?\d\d)?"
_DAY = rf"""{_WEEKDAY}(?:\d{{4}}-\d\d-\d\d|\d\d?/\d\d?/\d{{4}}
    |{_MONTH}\ \ ?\d\d?,?\ \d{{4}}|\d\d?\ {_MONTH}\ \d{{4}})"""
_TOKEN = re.compile(
    rf"""(?P<secret>{PLACEHOLDER})
    | (?P<id>{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}|(?<!{_HEX}){_HEX}{{32}}(?!{_HEX}))
    | (?P<instant>{_DAY}[T\ ]{_CLOCK}|{_WEEKDAY}{_MONTH}\ \ ?\d\d?\ {_CLOCK}\ \d{{4}}|{_CLOCK})
    | (?P<day>{_DAY}(?:(?:[T\ ]|,\ |\ at\ )\d\d?:\d\d(?:\ ?[AP]M)?)?)
    | (?P<epoch>(?<![\d.])[12]\d{{9}}(?:\d{{3}}|\.\d+)?(?!\d))
    | (?P<duration>(?i:took|elapsed|duration|latency)\w{{0,8}}\W{{1,6}}\d+(?:\.\d+)?(?:e-\d+)?)
    | (?P<address>\ at\ 0x{_HEX}{{6,16}})
    | (?P<scratch>/tmp[a-z0-9_]{{8}}\b)""",
    re.X,
)
_SAYS_TODAY = re.compile(
    r"(?i)(?:today(?:'s date)?|\bnow|current[ _]date\w*(?: and time)?)(?: is)?\W*$"
)
_DAY_FORMATS = ("%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y", "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y")
_ID_CHARACTERS = re.compile(r"[\w+/-]+")
_ONE_WORD = re.compile(r'[^\s"]*')
_ABSENT = object()
_SHORTEST_ID = 4


class Difference(NamedTuple):
    path: str
    recorded: Any
    live: Any


def is_absent(value: Any) -> bool:
    return value is _ABSENT


def _plain_day(text: str) -> str:
    return re.sub(r"\b0|,", "", " ".join(text.split()))


class Comparer:
    """Sets aside timestamps, UUIDs, durations and scrubbed secrets.

    A bare date or a ten-digit number may be the point of a prompt, so it is volatile only where it
    was the time of the recording. Likewise a short id is volatile only where the live run made it
    from random bytes, which `drawn` holds.
    """

    def __init__(
        self, recorded_at: datetime | None, scrub: Callable[[str], str], drawn: Iterable[bytes] = ()
    ) -> None:
        self._scrub = scrub
        self._drawn = drawn
        self._epoch = recorded_at.timestamp() if recorded_at else None
        days = [recorded_at + timedelta(offset) for offset in (-1, 0, 1)] if recorded_at else []
        self._todays = {_plain_day(day.strftime(form)) for day in days for form in _DAY_FORMATS}

    def difference(self, recorded: Any, live: Any, path: str = "") -> Difference | None:
        """The first real difference between two JSON values."""
        if recorded == live:
            return None
        pairs: list[tuple[Any, Any, Any]]
        if isinstance(recorded, dict) and isinstance(live, dict):
            pairs = [(k, recorded.get(k, _ABSENT), live.get(k, _ABSENT)) for k in recorded | live]
        elif isinstance(recorded, list) and isinstance(live, list):
            both = zip_longest(recorded, live, fillvalue=_ABSENT)
            pairs = [(index, *pair) for index, pair in enumerate(both)]
        elif isinstance(recorded, str) and isinstance(live, str):
            return None if self.same_text(recorded, live) else Difference(path, recorded, live)
        else:
            name = path.rpartition(".")[2]
            numbers = isinstance(recorded, int | float) and isinstance(live, int | float)
            same = numbers and self.same_text(f"{name}: {recorded}", f"{name}: {live}")
            return None if same else Difference(path, recorded, live)
        for key, old, new in pairs:
            if old != new:
                step = f"[{key}]" if isinstance(key, int) else f".{key}"
                if found := self.difference(old, new, path + step):
                    return found
        return None

    def same_text(self, recorded: str, live: str) -> bool:
        return recorded == PLACEHOLDER or self.aligned(recorded, live) == recorded

    def aligned(self, recorded: str, live: str) -> str:
        """`live` with the recorded volatile values in place of its own, up to the first change."""
        if PLACEHOLDER in recorded or "99999999" in recorded:
            live = self._scrub(live)
        while (live := self._aligned_by_shape(recorded, live)) != recorded:
            change, _ = shared_ends(*(text.encode("ascii", "replace") for text in (recorded, live)))
            end = self._end_of_random_id(live, change)
            if end is None or not _ID_CHARACTERS.fullmatch(recorded[change:end]):
                break
            if recorded[:change] != live[:change]:  # they differ in a character beyond ASCII
                break
            live = recorded[:end] + live[end:]
        return live

    def _end_of_random_id(self, live: str, position: int) -> int | None:
        """The end of the id at `position`, if it is the start or end of a random value."""
        for spelt in (text for drawn in reversed(list(self._drawn)) for text in _spellings(drawn)):
            low = max(0, position - len(spelt))
            near = live[low : position + len(spelt)]
            if spelt[:_SHORTEST_ID] not in near and spelt[-_SHORTEST_ID:] not in near:
                continue
            for size in range(len(spelt), _SHORTEST_ID - 1, -1):
                for piece in (spelt[:size], spelt[-size:]):
                    start = live.find(piece, max(0, position - size + 1), position + size)
                    if start >= 0:
                        return start + size
        return None

    def _aligned_by_shape(self, recorded: str, live: str) -> str:
        tokens = list(_TOKEN.finditer(recorded))
        done = position = 0
        for number, token in enumerate(tokens, 1):
            fixed = recorded[done : token.start()]
            if not live.startswith(fixed, position):
                break
            start = position + len(fixed)
            if token.lastgroup == "secret":
                until = tokens[number].start() if number < len(tokens) else len(recorded)
                end = _end_of_secret(live, start, recorded[token.end() : until])
            elif live.startswith(token[0], start) and not self._is_volatile(token, fixed):
                end = start + len(token[0])
            else:
                other = _TOKEN.match(live, start)
                if not other or other.lastgroup != token.lastgroup:
                    break
                if not self._is_volatile(token, fixed):
                    break
                end = other.end()
            done, position = token.end(), end
        return recorded[:done] + live[position:]

    def _is_volatile(self, token: re.Match[str], before: str) -> bool:
        if token.lastgroup == "day":
            day = _plain_day(token[0])
            is_today = any(re.search(rf"(?<!\d){today}(?!\d)", day) for today in self._todays)
            return is_today or bool(_SAYS_TODAY.search(before[-40:]))
        if token.lastgroup == "epoch":
            return self._epoch is not None and abs(int(token[0][:10]) - self._epoch) < 86_400
        return True


def _spellings(drawn: bytes) -> Iterator[str]:
    forms = [drawn.hex()]
    if len(drawn) == 16:
        made = uuid.UUID(bytes=drawn, version=4)
        forms += [str(made), made.hex, str(made.int)]
    yield from (*forms, *map(str.upper, forms))
    for encode in (base64.urlsafe_b64encode, base64.b64encode):
        yield encode(drawn).decode().rstrip("=")


def _end_of_secret(live: str, start: int, following: str) -> int:
    """A replay has other keys than the recording had, so any one word may stand for a secret."""
    word = _ONE_WORD.match(live, start)
    word_end = word.end() if word else start
    end = live.find(following, start, word_end + len(following)) if following else -1
    return word_end if end < 0 else end
