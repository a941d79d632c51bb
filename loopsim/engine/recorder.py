"""Writes down what happens as it happens, and aborts the run at a ceiling."""

from __future__ import annotations

import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import NoReturn

from loopsim.engine.user_code import describe, walk_stack
from loopsim.trace import (
    Abort,
    AbortReason,
    Activity,
    Ceilings,
    Delivered,
    Ending,
    Event,
    Frame,
    ModelCall,
    ToolRun,
    Unusable,
)

EXCERPT_CHARS = 400
CALLED_AGAIN = "called-again"  # noted once a scenario's earlier calls of the target are over
_STEPS_AFTER_ENDING = 50  # enough to show that a loop went on


def read_events(file: Path) -> Iterator[Event]:
    """The events in a file, up to where its process was ended."""
    if file.exists():
        with file.open("rb") as stream:
            try:
                while True:
                    yield pickle.load(stream)
            except (EOFError, pickle.UnpicklingError):
                return


class EventFile:
    """Unbuffered, so that the trace survives however the process ends."""

    def __init__(self, file: Path) -> None:
        self._stream = file.open("ab", buffering=0)

    def __call__(self, event: Event) -> None:
        self._stream.write(pickle.dumps(event))

    def clear(self) -> None:
        self._stream.truncate(0)

    def close(self) -> None:
        self._stream.close()


class Recorder:
    """`halt` ends the run, if need be with its process, since a loop can swallow anything."""

    def __init__(
        self,
        emit: Callable[[Event], None],
        ceilings: Ceilings,
        now: Callable[[], float],
        halt: Callable[[], None],
    ) -> None:
        self._emit = emit
        self._clock = now
        self._origin = 0.0
        self.lock = threading.RLock()  # held by whoever takes a step
        self.on_end: Callable[[Ending | None], None] = lambda ending: None  # None: it was aborted
        self.ceilings = ceilings
        self.steps = 0
        self.markers: set[str] = set()
        self.unsent_marker: str | None = None  # of a tool run that no model call has yet followed
        self.on_step: Callable[[Activity], None] = lambda step: None
        self._halt = halt
        self._model_calls = self._tool_runs = self._tokens = 0
        self._steps_at_ending: int | None = None
        self._frames: list[FrameType] = []
        self._forgotten = 0  # steps of earlier calls of the target

    def now(self) -> float:
        return self._clock() - self._origin

    def restart_clock(self) -> None:
        self._origin = self._clock()

    def start_afresh(self) -> None:
        """For the next call of the target, which has the whole of each ceiling."""
        self._forgotten += self.steps
        self.steps = self._model_calls = self._tool_runs = self._tokens = 0
        self.unsent_marker, self._frames = None, []

    def emit(self, event: Event) -> None:
        self._emit(event)
        if isinstance(event, Ending | Abort):
            self.on_end(event if isinstance(event, Ending) else None)

    def give_up(self, message: str) -> NoReturn:
        self._emit(Unusable(message))
        self.end_now()

    def end_now(self) -> NoReturn:
        self.abort("died")
        raise AssertionError("the run has ended")

    def admit_model_call(self, repeats: int = 0) -> None:
        if repeats > self.ceilings.repeats:
            self._over("repeats")
        if self._model_calls >= self.ceilings.model_calls:
            self._over("model-calls")
        if self._tokens > self.ceilings.tokens:
            self._over("tokens")

    def record(self, step: Activity) -> int:
        """Note that a step has started, and return its index."""
        frames, depth = walk_stack(sys._getframe(1))
        step.stack = tuple(map(describe, frames))
        if isinstance(step, ToolRun):
            step.stack = step.stack[:-1]  # the last is the tool itself
            if self._tool_runs >= self.ceilings.tool_calls:
                self._over("tool-calls")
            self._tool_runs += 1
        elif isinstance(step, ModelCall):
            step.frames_kept = sum(a is b for a, b in zip(frames, self._frames, strict=False))
            step.stack_used = depth / sys.getrecursionlimit()
            self._frames = frames
            self._model_calls += 1
            self._tokens += step.usage.total
        self.unsent_marker = step.marker if isinstance(step, ToolRun) else None
        if step.marker:
            self.markers.add(step.marker)
        self._emit(step)
        self.on_step(step)
        self.steps += 1
        ending = self._steps_at_ending
        if ending is not None and self.steps - ending >= _STEPS_AFTER_ENDING:
            self._halt()
        return self._forgotten + self.steps - 1

    def deliver(self, index: int) -> None:
        if index >= self._forgotten:
            self._emit(Delivered(index - self._forgotten, self.now()))

    def note_ending(self) -> None:
        self._steps_at_ending = self.steps

    def abort(
        self, reason: AbortReason, stack: tuple[Frame, ...] = (), at: float | None = None
    ) -> None:
        self.emit(Abort(reason, self.now() if at is None else at, stack))
        self._halt()

    def _over(self, reason: AbortReason) -> None:
        if self._steps_at_ending is None:
            self.abort(reason, tuple(map(describe, walk_stack(sys._getframe())[0])))
