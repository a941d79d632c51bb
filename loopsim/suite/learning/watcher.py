"""Inside the target's process: watches its code from each reply to the next request."""

from __future__ import annotations

import os
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FrameType
from typing import Any

from loopsim.engine.engine import Engine
from loopsim.engine.user_code import (
    attributes_of,
    describe,
    is_application_file,
    is_user_file,
    walk_stack,
)
from loopsim.messages import Reply, Request
from loopsim.model.prompts import prompt_text
from loopsim.model.script import Turn
from loopsim.suite.learning.leads import Leads
from loopsim.suite.learning.reading import InFlight, Reading
from loopsim.suite.learning.sight import GENERATED, LEFT, Arc, Place, Sight
from loopsim.suite.learning.text_tools import TextTools, spec_of
from loopsim.trace import Ending, Noted

_MOST_SIGHTS = 12
_DEEPEST_CALLER = 6
_READINGS_OF_A_LINE = 24
_STARTS_A_PROGRAM = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
_CHANGES_A_FILE = ("os.remove", "os.rename", "os.rmdir", "os.truncate", "shutil.rmtree")
_EFFECTS = {*_STARTS_A_PROGRAM, *_CHANGES_A_FILE, "open", "urllib.Request", "socket.connect"}

Tracer = Callable[[FrameType, str, Any], Any]


class Watcher:
    """An `unsure` reply may call a tool that is not known yet. A `guess` must have no effect."""

    def __init__(self, engine: Engine[Any], *, unsure: bool, guess: bool) -> None:
        self._engine = engine
        self._is_unsure, self._is_guess = unsure or guess, guess
        self._text_tools = TextTools(unlisted=True)
        self._kinds: set[object] = set()
        self._count = 0
        self._window: _Window | None = None
        self._told_of_end, engine.recorder.on_end = engine.recorder.on_end, self._ended
        threading.settrace(self._called)
        sys.addaudithook(self._audit)

    def asked(self, request: Request) -> None:
        sys.settrace(None)
        self._close(request)

    def answered(self, request: Request, turn: Turn) -> None:
        if self._count >= _MOST_SIGHTS:
            return
        sight = _sight_of(turn)
        if self._is_unsure and not request.tools and not turn.plans:
            specs = tuple(map(spec_of, self._text_tools.called(request, sight.text)))
            self._engine.host.classify(Request((), tools=specs))
        frames, elsewhere = _running_frames()
        sight.stack = tuple(map(describe, frames))
        # Only the first reply of each kind that goes to a line of code is read closely.
        is_new = (
            kind := (sight.role, sight.tool, sight.stack[:_DEEPEST_CALLER])
        ) not in self._kinds
        self._kinds.add(kind)
        window = _Window(sight, Leads(sight, prompt_text(request)) if is_new else None)
        window.open([*elsewhere, *frames], self._line)
        self._window = window
        sys.settrace(self._called)

    def _ended(self, ending: Ending | None) -> None:
        self._close(None)
        self._count = _MOST_SIGHTS
        self._told_of_end(ending)

    def _close(self, request: Request | None) -> None:
        window, self._window = self._window, None
        if window:
            window.close(request)
            self._count += 1
            self._engine.recorder.emit(Noted({f"sight {self._count}": window.sight}))

    def _called(self, frame: FrameType, event: str, _: Any) -> Tracer | None:
        window = self._window
        if window and _is_watched(frame) and window.enter(frame):
            return self._line
        return None

    def _line(self, frame: FrameType, event: str, value: Any) -> Tracer:
        if window := self._window:
            with suppress(Exception):  # the target's objects may raise anything
                window.step(frame, event, value)
        return self._line

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event.startswith("_thread.start") and self._count < _MOST_SIGHTS:
            sys.settrace(self._called)  # the reply may arrive in that thread and be read in this
        elif (window := self._window) and event in _EFFECTS:
            is_said = window.is_said(arguments[: 1 if event == "urllib.Request" else 2])
            window.sight.acts |= is_said and event not in ("open", *_CHANGES_A_FILE)
            if self._is_guess and (is_said or window.is_in_a_receiver):
                self._refuse(event, arguments, is_said=is_said)

    def _refuse(self, event: str, arguments: tuple[Any, ...], *, is_said: bool) -> None:
        """What is said is never run, and an opened seal does not let a guess out."""
        options = self._engine.options
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (
            (event in _STARTS_A_PROGRAM and (is_said or options.allow_exec))
            or (event == "socket.connect" and options.allow_host)
            or ((writes or event in _CHANGES_A_FILE) and options.allow_write)
        ):
            raise PermissionError("loopsim is trying out a reply, which must have no effect")


class _Window:
    """Without `leads`, only the path that the code takes is noted."""

    def __init__(self, sight: Sight, leads: Leads | None) -> None:
        self.sight = sight
        self._leads = leads
        self._callers = {caller.function for caller in sight.stack}
        self._last: dict[FrameType, int] = {}
        self._derived: dict[FrameType, set[str]] = defaultdict(set)
        self._readings: Counter[tuple[int, int]] = Counter()
        self._receivers: dict[FrameType, set[str]] = {}  # given nothing but pieces of the reply
        self._results: list[tuple[set[str], str]] = []

    def open(self, frames: list[FrameType], tracer: Tracer) -> None:
        for frame in frames:
            frame.f_trace, self._last[frame] = tracer, frame.f_lineno
        if frames and self._leads and self.sight.tool is None:
            with suppress(Exception):
                self._reading(frames[-1]).resume(InFlight(self.sight.text))

    def enter(self, frame: FrameType) -> bool:
        """Whether to follow this call. An installed function is followed if it gets the reply."""
        is_followed = frame in self._last or is_user_file(frame.f_code.co_filename)
        if self._leads is None or frame in self._last:
            return is_followed
        given = [value for name, value in frame.f_locals.items() if name not in ("self", "cls")]
        texts = [text for value in given for text in _texts(value, 1)]
        pieces = set(filter(None, map(self._leads.locate, texts)))
        if pieces and self.sight.text not in pieces and all(t in self.sight.text for t in texts):
            self._receivers[frame] = pieces
        held = (text for value in frame.f_locals.values() for text in _texts(value, 2, True))
        return is_followed or any(map(self._leads.locate, held))

    def step(self, frame: FrameType, event: str, value: Any) -> None:
        code = frame.f_code
        if event == "exception":
            self._last[frame] = LEFT  # what runs next was not chosen by this line
            return
        line = frame.f_lineno if event == "line" else LEFT
        if (arc := (code.co_filename, self._last.get(frame, LEFT), line)) not in self.sight.arcs:
            self.sight.arcs.add(Arc(*arc))
            if code.co_name in self._callers:
                self.sight.loop_lines.add(Place(code.co_filename, frame.f_lineno))
        self._last[frame] = frame.f_lineno
        if self._leads is None:
            return
        self._readings[place := (id(code), line)] += 1  # hashing code is slow
        if self._readings[place] > _READINGS_OF_A_LINE:
            return
        if event == "line":
            known = len(self.sight.leads)
            self._reading(frame).read()
            if len(self.sight.leads) > known:
                self._receivers.pop(frame, None)  # it is a part of the parser
            return
        if pieces := self._receivers.pop(frame, None):
            result = max(_texts(value, 2), key=len, default="")
            self._results.append((pieces, result))
        if frame.f_back in self._last and frame.f_back:
            self._reading(frame.f_back).resume(value)

    @property
    def is_in_a_receiver(self) -> bool:
        return bool(self._receivers)

    def is_said(self, arguments: Any) -> bool:
        texts = (text for text in _texts(arguments, 2) if len(text) <= 2 * len(self.sight.text))
        said = set(GENERATED.findall(self.sight.text))
        return any(not said.isdisjoint(GENERATED.findall(text)) for text in texts)

    def close(self, request: Request | None) -> None:
        """A function that made something new of the reply, for the model to read, is a tool."""
        heard = request.messages[-1].text if request and request.messages else ""
        names = {lead.old for lead in self.sight.leads.values() if lead.is_choice}
        for pieces, result in self._results:
            is_new = result.strip().lower() not in self.sight.text.lower()
            self.sight.acts |= is_new and result in heard and names.isdisjoint(pieces)

    def _reading(self, frame: FrameType) -> Reading:
        assert self._leads
        return Reading(frame, self.sight, self._leads, self._derived[frame])


def _is_watched(frame: FrameType) -> bool:
    """A lambda or a comprehension is read as a part of the statement that holds it."""
    code = frame.f_code
    is_inline = code.co_name[0] == "<" and code.co_name != "<module>"
    return is_application_file(code.co_filename) and not is_inline


def _sight_of(turn: Turn) -> Sight:
    sight = Sight(turn.speaker.key, turn.answer.text if isinstance(turn.answer, Reply) else "")
    if turn.plans:
        plan = turn.plans[0]
        sight.tool, sight.result = plan.call.name, plan.text
        sight.text = sight.text or plan.call.arguments
    return sight


def _texts(value: Any, depth: int, into_objects: bool = False) -> Iterator[str]:
    if isinstance(value, str | bytes):
        yield value if isinstance(value, str) else value.decode(errors="replace")
    elif depth:
        if type(value) is dict:
            value = list(value.values())
        elif into_objects and not (type(value) in (list, tuple) or callable(value)):
            value = list(attributes_of(value).values())
        for item in value[-100 if into_objects else -20 :] if type(value) in (list, tuple) else ():
            yield from _texts(item, depth - 1, into_objects)


def _running_frames() -> tuple[list[FrameType], list[FrameType]]:
    """The watched frames that wait for this request, outermost first, and all the others."""
    by_thread = {
        thread: list(filter(_is_watched, walk_stack(top)[0]))
        for thread, top in sys._current_frames().items()
    }
    own = by_thread.pop(threading.get_ident())
    main = by_thread.pop(threading.main_thread().ident or 0, [])
    return [*main, *own], [frame for frames in by_thread.values() for frame in frames]
