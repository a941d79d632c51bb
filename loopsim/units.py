"""Quantities, as they are worded in findings and reports."""

from __future__ import annotations


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f}".removesuffix(".0") + " h"
    return f"{seconds:,.0f} s" if seconds >= 100 else f"{seconds:.3g} s"


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"
