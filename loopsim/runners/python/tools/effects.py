"""Fakes a tool at the request, process or file that it ends in, so that its own code stays."""

from __future__ import annotations

import builtins
import errno
import io
import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote_plus

from loopsim.contract import Faking
from loopsim.engine.tools import ToolFailure, ToolSource, arguments_of, mentions
from loopsim.model.calls import ToolPlan
from loopsim.runners.python.clock.scheduler import FOREVER
from loopsim.runners.python.tools.results import ResultShape
from loopsim.runners.python.tools.shaping import Pliant
from loopsim.wire import HttpRequest, HttpResponse

_JSON = {"content-type": "application/json"}
_SHELL = re.compile(r"(\S*/)?(ba|z|da)?sh(\s+-\S+)*$")
_TEXT = ResultShape()


@dataclass
class Effect:
    """What one request or command is to do. With no plan, it succeeds at once and says nothing."""

    source: ToolSource
    plan: ToolPlan | None = None
    index: int = 0
    seconds: float = 0.0
    output: Any = ""
    succeeded: bool = False

    @property
    def fails(self) -> bool:
        return self.plan is not None and self.plan.fails

    def is_in(self, statement: str) -> bool:
        return self.plan is not None and mentions(statement, self.plan.call)

    def finish(self) -> Any:
        if self.plan is not None and not self.succeeded:
            try:
                self.output, self.succeeded = self.source.end(self.plan, self.index, _TEXT), True
            except Exception as failure:  # a scenario may name any exception
                self.output = str(failure if isinstance(failure, ToolFailure) else self.plan.text)
        return self.output


class Effects:
    def __init__(self, source: ToolSource) -> None:
        self.tools: dict[str, Faking] = {}  # those whose own code runs
        self.on_held: Callable[[], None] = lambda: None  # an effect holds a call's arguments
        self.expects_commands = False
        self._source = source
        self._latest: dict[int, Effect] = {}  # by the id of its plan
        self._has_dropped = False
        self._readers: set[str] = set()
        self._pliant_bodies: dict[str, str] = {}

    @property
    def are_faked(self) -> bool:
        """Only while one of those tools has been called. Anything else is for the seal."""
        return bool(self.tools and self._source.waiting(self.tools))

    def may_be_work(self, command: str, *, reads_input: bool) -> bool:
        """Whether a new process may be what a call ends in. Any other can really run, sealed."""
        if reads_input and _SHELL.match(command):  # it may be started long before its first call
            return self.expects_commands or bool(self._plans)
        return any(
            reads_input or self.tools[plan.call.name].any_effect or mentions(command, plan.call)
            for plan in self._plans
        )

    @property
    def _plans(self) -> list[ToolPlan]:
        names = [name for name, way in self.tools.items() if way.at in ("effect", "result")]
        return self._source.waiting(names)

    def of(self, plan: ToolPlan) -> Effect | None:
        return self._latest.get(id(plan))

    def begin(self, text: str, *, only_if_held: bool = False) -> Effect:
        """The effect that carries a call's arguments is that call's work. Others are by the way."""
        plans = self._plans
        plan = next((plan for plan in plans if mentions(text, plan.call)), None)
        if plan:
            self.on_held()
        elif not only_if_held:
            plan = next((p for p in plans if self.tools[p.call.name].any_effect), None)
        if plan is None:
            return Effect(self._source)
        if (earlier := self.of(plan)) and earlier.succeeded:
            return Effect(self._source, plan, output=earlier.output, succeeded=True)
        plan, index = self._source.begin([plan.call.name], arguments_of(plan.call))
        effect = self._latest[id(plan)] = Effect(self._source, plan, index, plan.seconds)
        return effect

    def fake_missing_files(self, tool: str) -> None:
        """For a tool with no body to fake: the file that its argument names is there to read."""
        if not self._readers:
            builtins.open = io.open = staticmethod(partial(self._open, io.open))
        self._readers.add(tool)

    def _open(
        self, real: Callable[..., Any], file: Any, mode: str = "r", *args: Any, **more: Any
    ) -> Any:
        try:
            return real(file, mode, *args, **more)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENAMETOOLONG):
                raise
            calls = (plan.call for plan in self._plans if plan.call.name in self._readers)
            if "r" not in mode or not any(mentions(str(file), call) for call in calls):
                raise
        effect = self.begin(str(file))
        time.sleep(min(effect.seconds, FOREVER))
        text = str(effect.finish())
        if effect.fails:
            raise FileNotFoundError(errno.ENOENT, text, str(file))
        return io.BytesIO(text.encode()) if "b" in mode else io.StringIO(text)

    def exchange(self, http: HttpRequest) -> HttpResponse:
        effect = self.begin(unquote_plus(f"{http.url} {http.body.decode(errors='replace')}"))
        if effect.fails and not self._has_dropped:  # a service can fail in either way
            self._has_dropped = True
            effect.finish()
            return HttpResponse(0, delay=effect.seconds, dropped=True)
        return HttpResponse(503 if effect.fails else 200, _JSON, self._body(effect), effect.seconds)

    def _body(self, effect: Effect) -> Iterator[tuple[float, bytes]]:
        output = effect.finish()
        body = json.dumps({"detail": output} if isinstance(output, str) else output)
        if isinstance(output, str) and not effect.fails and self._wants_pliant(effect):
            if not self._pliant_bodies:
                self._decode_pliantly()
            self._pliant_bodies[body] = output
        yield 0.0, body.encode()

    def _wants_pliant(self, effect: Effect) -> bool:
        return effect.plan is None or self.tools[effect.plan.call.name].pliant

    def _decode_pliantly(self) -> None:
        """Every HTTP client's `json()` goes through this decoder."""
        decoder, bodies = vars(json)["_default_decoder"], self._pliant_bodies
        decode = decoder.decode
        decoder.decode = lambda text: Pliant(bodies[text]) if text in bodies else decode(text)
