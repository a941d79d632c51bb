"""The message for a library that the `server` extra would have installed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from loopsim.errors import UsageError


@contextmanager
def needed_for(feature: str, requirement: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"{feature} needs loopsim's 'server' extra ({error}). "
            f"Install that, or run: pip install '{requirement}'"
        ) from None
