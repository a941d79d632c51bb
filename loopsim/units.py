"""Quantities, as they are worded in findings and reports."""

from __future__ import annotations


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f}".removesuffix(".0") + " h"
    return f"{seconds:,.0f} s" if seconds >= 100 else f"{seconds:.3g} s"


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def money(dollars: float) -> str:
    return f"${dollars:,.2f}" if dollars >= 0.01 else f"${dollars:.4f}"


def amount(layer: str, limit: float, unit: str | None = None) -> str:
    """A guard's limit, in the unit of its layer."""
    if layer == "time" or unit == "dollars":
        return duration(limit) if layer == "time" else money(limit)
    noun = {"tokens": "token", "recurrence": "round"}.get(layer, "model call")
    return counted(limit, (unit or noun).removesuffix("s").replace("-", " "))
