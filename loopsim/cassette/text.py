"""Showing recorded text on a terminal."""

from __future__ import annotations


def printable(line: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
