"""Which framework is making the current model call, where the target is a plain function."""

from __future__ import annotations

import asyncio
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType
from typing import Any

from loopsim.adapters.frameworks import Framework, loaded_frameworks


def running_framework() -> Framework | None:
    """The outermost one, since frameworks are built on each other."""
    loaded = loaded_frameworks()
    for frame in _frames():
        module = f"{frame.f_globals.get('__name__')}."
        for framework in loaded:
            if any(module.startswith(f"{package}.") for package in framework.packages):
                return framework
    return None


def _frames() -> Iterator[FrameType]:
    """Those of every thread, outermost first, and then those of suspended tasks."""
    tops = sys._current_frames().values()
    yield from reversed([frame for top in tops for frame, _ in traceback.walk_stack(top)])
    with suppress(RuntimeError):  # there is no event loop
        for task in sorted(asyncio.all_tasks(), key=asyncio.Task.get_name):
            awaited: Any = task.get_coro()
            while frame := getattr(awaited, "cr_frame", None):
                yield frame
                awaited = awaited.cr_await
