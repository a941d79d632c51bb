"""Storing a request as edits to an earlier one, so that a cassette grows linearly.

The edits are on bytes, so they serve any API, and a prompt that grows inside one string.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_SHORTEST_MATCH = 48  # anything shorter costs more to name than to repeat
_LONGEST_PROBE = 512
_KEPT_BODIES = 64


class Edit(NamedTuple):
    # Counted from the end, where history is added, so that a changed prompt moves no offsets.
    from_end: int
    cut: int
    insert: bytes


def apply_edits(old: bytes, edits: Sequence[Edit]) -> bytes:
    view, position = memoryview(old), 0
    pieces: list[bytes | memoryview] = []
    for edit in edits:
        start = len(old) - edit.from_end
        pieces += view[position:start], edit.insert
        position = start + edit.cut
    return b"".join([*pieces, view[position:]])


def shared_ends(old: bytes, new: bytes) -> tuple[int, int]:
    """The lengths of the common prefix, and of the common suffix of what is left."""
    view, shorter = memoryview(old), min(len(old), len(new))
    prefix = suffix = 0
    steps = [1 << bit for bit in reversed(range(shorter.bit_length()))]
    for step in steps:
        if prefix + step <= shorter and new.startswith(view[prefix : prefix + step], prefix):
            prefix += step
    for step in steps:
        end = len(old) - suffix
        if prefix + suffix + step <= shorter and new.endswith(
            view[end - step : end], 0, len(new) - suffix
        ):
            suffix += step
    return prefix, suffix


def find_edits(old: bytes, new: bytes) -> list[Edit]:
    return list(_edits(old, new, 0))


def _edits(old: bytes, new: bytes, after: int) -> Iterator[Edit]:
    """`after` is the number of bytes that follow `old` in the whole body."""
    if old == new:
        return
    prefix, suffix = shared_ends(old, new)
    # Keep characters whole, so that what is inserted is still text.
    while prefix and _inside_character(new, prefix):
        prefix -= 1
    while suffix and _inside_character(new, len(new) - suffix):
        suffix -= 1
    old, new = old[prefix : len(old) - suffix], new[prefix : len(new) - suffix]
    after += suffix
    if anchor := _anchor(old, new):
        in_old, in_new = anchor
        yield from _edits(old[:in_old], new[:in_new], after + len(old) - in_old)
        yield from _edits(old[in_old:], new[in_new:], after)
    else:
        yield Edit(after + len(old), len(old), new)


def _inside_character(text: bytes, position: int) -> bool:
    return position < len(text) and text[position] & 0xC0 == 0x80


def _anchor(old: bytes, new: bytes) -> tuple[int, int] | None:
    """Where a stretch from well inside `old` is found in `new`."""
    if min(len(old), len(new)) < 4 * _SHORTEST_MATCH:
        return None
    for length in (min(len(old) // 4, _LONGEST_PROBE), _SHORTEST_MATCH):
        for start in (len(old) // 2, len(old) // 4, len(old) * 3 // 4):
            while _inside_character(old, start):
                start += 1
            # A history repeats itself, so take the occurrence that has moved least.
            probe = old[start : start + length]
            places = {new.find(probe, start), new.rfind(probe, 0, start + length)} - {-1}
            if places and len(probe) >= _SHORTEST_MATCH:
                return start, min((abs(place - start), place) for place in places)[1]
    return None


class StoredBody:
    """A request body, put together only when it is read: all at once they are quadratic."""

    def __init__(
        self, whole: bytes = b"", base: StoredBody | None = None, edits: Sequence[Edit] = ()
    ) -> None:
        self._whole = None if base else whole
        self._base = base
        self._edits = edits
        self._kept: deque[StoredBody] = base._kept if base else deque()
        self.size: int = base.size if base else len(whole)
        room = self.size
        for edit in edits:
            if not 0 <= edit.cut <= edit.from_end <= room:
                raise ValueError("an edit lies outside the request that it builds on")
            room = edit.from_end - edit.cut
            self.size += len(edit.insert) - edit.cut

    @property
    def grown_from(self) -> StoredBody | None:
        """The earlier body that this one only adds to, a few values such as the time aside."""
        return self._base if sum(edit.cut for edit in self._edits) <= 2 * _SHORTEST_MATCH else None

    def read(self) -> bytes:
        chain, link = [], self
        while link._whole is None and link._base:
            chain.append(link)
            link = link._base
        body = link._whole or b""
        for link in reversed(chain):
            body = link._whole = apply_edits(body, link._edits)
            self._kept.append(link)
            if len(self._kept) > _KEPT_BODIES:
                self._kept.popleft()._whole = None
        return body


class DeltaEncoder:
    """Finds, for each body in turn, the recent one that it differs from least."""

    def __init__(self) -> None:
        self._recent: deque[tuple[int, bytes]] = deque(maxlen=_KEPT_BODIES)
        self._count = 0

    def encode(self, body: bytes) -> tuple[int, list[Edit]] | None:
        """How many bodies back the base is, and the edits; None if it is best stored whole."""
        best, least = None, len(body)
        for position, (number, earlier) in enumerate(self._recent):
            edits = find_edits(earlier, body)
            cost = _SHORTEST_MATCH + sum(_SHORTEST_MATCH + len(edit.insert) for edit in edits)
            if cost < least:
                best, least = (self._count - number, edits), cost
                if len(edits) <= 1 and not any(edit.cut for edit in edits):
                    del self._recent[position]  # it only grew, so this body takes its place
                    break
        self._recent.appendleft((self._count, body))
        self._count += 1
        return best
