"""Telling from its bytes that a request repeats an earlier one with more history.

A loop resends its whole history on every turn, so parsing each request afresh is quadratic. A
comparison of bytes finds the new items at the speed of memory.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

_decode = json.JSONDecoder().raw_decode
_KEY = re.compile(r'\s*[{,]\s*"((?:[^"\\]|\\.)*)"\s*:\s*')


@dataclass(frozen=True, slots=True)
class Seam:
    """A request body, and the place in it where the next history item would go."""

    body: bytes
    at: int

    @classmethod
    def find(cls, body: bytes, history_key: str) -> Seam | None:
        text = body.decode("latin-1")  # one character a byte, so that offsets carry over
        position, seam = 0, None
        try:
            while key := _KEY.match(text, position):
                value, position = _decode(text, key.end())
                if key[1] == history_key:
                    seam = None
                    if isinstance(value, list) and value:
                        seam = cls(body, len(body[: position - 1].rstrip()))
        except (ValueError, RecursionError):
            return None
        return seam

    def grown_to(self, body: bytes) -> tuple[Seam, list[Any]] | None:
        """The new seam and the added items, if adding items is all that changed."""
        old = memoryview(self.body)
        end = self.at + len(body) - len(old)
        if end < self.at or not body.endswith(old[self.at :]):
            return None
        if not body.startswith(old[: self.at]):
            return None
        try:
            items = from_json(b"[{}%b]" % body[self.at : end], allow_inf_nan=False)
        except ValueError:
            return None
        return Seam(body, end), items[1:]
