"""What a Python runner is told once, about its target."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from loopsim.options import Options


@dataclass(frozen=True)
class Setup:
    target: Any  # "file.py:name", "package.module:name", "script.py", or the object itself
    options: Options = field(default_factory=Options)
    starts_at: float | None = None  # the calendar's first moment, as a Unix time
    live: bool = False  # a real run, to be recorded: real time and true randomness
