"""One run of a command: its requests, on the event loop, and the watch kept on its processes."""

from __future__ import annotations

import asyncio
import json
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from loopsim.engine.job import Job
from loopsim.engine.recorder import Recorder
from loopsim.engine.tools import ToolFailure
from loopsim.errors import UsageError
from loopsim.loopback import mcp
from loopsim.loopback.http import Visit
from loopsim.loopback.real_time import RealTimeEngine, hurried
from loopsim.loopback.waits import SHORT_TIMEOUT, is_timed
from loopsim.options import Options
from loopsim.runners.command import node
from loopsim.runners.command.ending import complaint, ending_of
from loopsim.runners.command.process import Process
from loopsim.trace import Abort, AbortReason, Activity, Event, ModelCall, Trace, Unusable
from loopsim.units import duration
from loopsim.wire import Provider

PATIENCE = 20.0  # seconds for which a command may wait of its own accord, without such a timeout
SPIN_SECONDS = 15.0  # of CPU between two steps
START_SECONDS = 120.0  # of CPU before the first call, which may go on compiling
_GRACE = 0.5  # past the ceiling, for a command whose own deadline is the ceiling
_WATCH_LEFTOVERS = 2.0
_MAX_OUTPUT_BYTES = 64 * 2**20
_TICK = 0.1
_IDLE_TICKS = 3  # in a row, before a command counts as waiting
_IDLE_CPU = 0.015  # in one tick


class _Halted(Exception):
    """The run is over, so this request is not to be answered."""


class CommandExecution:
    """A Node agent brings a virtual clock. Any other's is real, and starts at its first step."""

    def __init__(
        self, job: Job, options: Options, tools: mcp.McpEndpoint, loop: asyncio.AbstractEventLoop
    ) -> None:
        self.trace = Trace(real_time=True)
        self.halted = False
        self._job, self._options, self._mcp = job, options, tools
        self._loop = loop
        self._server_is_free = threading.Event()
        self._lock = threading.RLock()
        self._node = node.NodeLink()
        self._origin: float | None = None
        self._recorder = Recorder(self._emit, job.ceilings, self._now, self._halt)
        self._recorder.on_step = self._on_step
        self._engine = RealTimeEngine(job, options, self._recorder)
        self._process: Process | None = None
        self._written_before_last_call = (0, 0)
        self._requests = 0
        self._stray = ""  # a request that loopsim could not answer

    async def handle(self, visit: Visit) -> None:
        self._requests += 1
        request = visit.request
        try:
            if visit.path.rstrip("/") == mcp.PATH:
                await self._mcp.handle(visit, self._call_tool)
            elif visit.path == node.PATH:
                await visit.whole(200, {}, self._answer_node(visit))
            elif Provider.handles(request.method, request.url):
                with self._lock:
                    if self.halted:
                        raise _Halted
                    response = self._engine.exchange(request)
                # Where time is being judged, back-off is part of it.
                await visit.answer(response if is_timed(self._options) else hurried(response))
            else:
                self._stray = f"{visit.method} {visit.path[:200]}"
                await visit.refuse_path()
            return
        except _Halted:
            pass
        except UsageError as error:
            self._give_up(str(error))
        except Exception:
            self._give_up(f"loopsim failed:\n{traceback.format_exc()}")
        await visit.wait(float("inf"))

    def _answer_node(self, visit: Visit) -> bytes:
        with self._lock:
            if self.halted:
                raise _Halted
            message, ceiling = self._node.read(visit.headers), self._job.ceilings.seconds
            if self._node.reported > ceiling and self.trace.ending is None:
                self._recorder.abort("time", at=ceiling)
            answer = self._node.answer(message, visit.body, self._engine.replies)
            self.trace.real_time, self.trace.started = not self._node.agent, self._node.started
            return json.dumps(answer).encode()

    def release_tools(self) -> None:
        self._engine.host.closed.set()

    async def _call_tool(self, name: str, arguments: Mapping[str, Any]) -> str:
        try:
            wait = self._node.wait_in_tool if self._node.agent else None
            return await self._engine.host.call(name, arguments, wait)
        except _Halted:
            await self._engine.host.closed.wait()
            raise ToolFailure("the run is over") from None

    def watch(self, process: Process, on_waiting: Callable[[], None]) -> None:
        """Returns when the trace is complete. The caller then ends the processes."""
        self._process = process
        try:
            status = self._await_exit(process, on_waiting)
            if status is not None:
                self._note_exit(process, status)
                self._watch_leftovers(process)
            if not self.trace.model_calls and not self.trace.unusable and not self.trace.abort:
                said = complaint(process.output()[1])
                self._never_called(f"exited with status {status}" + (f" ({said})" if said else ""))
        finally:
            with self._lock:
                self.halted, self._process = True, None

    def _await_exit(self, process: Process, on_waiting: Callable[[], None]) -> int | None:
        timed = is_timed(self._options)
        patience = max(PATIENCE, self._options.timeout + _GRACE) if timed else PATIENCE
        ceiling = self._job.ceilings.seconds
        has_ceiling = timed and ceiling <= 2 * SHORT_TIMEOUT
        requests = steps = idle_ticks = 0
        waited = cpu = cpu_at_step = 0.0
        while (status := process.exit_status(_TICK)) is None and not self.halted:
            usage, started = process.usage(), self._origin is not None
            idle = not usage.runnable and usage.cpu_seconds - cpu < _IDLE_CPU
            idle = self._server_kept_up() and idle
            quiet = idle and requests == self._requests
            idle_ticks = idle_ticks + 1 if quiet else 0
            waited += _TICK * idle
            requests, cpu = self._requests, usage.cpu_seconds
            if steps != self._recorder.steps:
                waited = waited if steps else 0.0
                steps, cpu_at_step = self._recorder.steps, cpu
            if idle_ticks >= _IDLE_TICKS:
                on_waiting()
            if sum(process.written()) > _MAX_OUTPUT_BYTES:
                self._give_up(f"the command printed more than {_MAX_OUTPUT_BYTES:,} bytes")
            elif not started:
                if waited > patience or cpu > START_SECONDS:
                    self._never_called(f"was still running after {duration(patience)}")
            elif cpu - cpu_at_step > SPIN_SECONDS:
                self._abort("spin", self._now())
            elif has_ceiling and self.trace.real_time:
                # A slow machine is not the command's fault, so it must be caught waiting.
                caught = idle_ticks >= _IDLE_TICKS or (idle and waited > ceiling + _GRACE)
                if self._now() > ceiling + _GRACE and caught:
                    self._abort("time", ceiling)
            elif waited > patience and idle:
                self._give_up(
                    f"not measured: the command was still running after {duration(patience)} of "
                    "real waiting, such as its own back-off. Shorten its waits under test, or "
                    f"pass a --timeout of at most {SHORT_TIMEOUT:.0f} seconds to hold it to"
                )
        return None if self.halted else status

    def _server_kept_up(self) -> bool:
        """Since this was last asked. Time spent waiting for loopsim is not the command's."""
        kept_up = self._server_is_free.is_set()
        self._server_is_free.clear()
        self._loop.call_soon_threadsafe(self._server_is_free.set)
        return kept_up

    def _note_exit(self, process: Process, status: int) -> None:
        with self._lock:
            recent = process.output(self._written_before_last_call)
            self._emit(ending_of(self.trace, status, self._now(), process.output(), recent))
            self._recorder.note_ending()

    def _watch_leftovers(self, process: Process) -> None:
        """A process that outlives the command may go on calling."""
        for _ in range(round(_WATCH_LEFTOVERS / _TICK)):
            if self.halted or self.trace.steps_after_ending or process.all_gone(_TICK):
                return

    def _never_called(self, what_happened: str) -> None:
        advice = (
            f"It asked for {self._stray}, which is no endpoint that loopsim speaks."
            if self._stray
            else "It must take its provider's address from OPENAI_BASE_URL, ANTHROPIC_BASE_URL "
            "or GOOGLE_GEMINI_BASE_URL."
        )
        self.trace.add(Unusable(f"the command never called a model: it {what_happened}. {advice}"))
        self.halted = True

    def _give_up(self, message: str) -> None:
        self._emit(Unusable(message))
        self.halted = True

    def _abort(self, reason: AbortReason, at: float) -> None:
        self._emit(Abort(reason, at))
        self.halted = True

    def _halt(self) -> None:
        self.halted = True
        raise _Halted

    def _emit(self, event: Event) -> None:
        with self._lock:
            if not self.halted:
                self.trace.add(event)

    def _on_step(self, step: Activity) -> None:
        step.stack = ()  # these would be loopsim's frames, not the command's
        if isinstance(step, ModelCall):
            self._origin = self._origin or time.monotonic()
            if self._process:
                self._written_before_last_call = self._process.written()

    def _now(self) -> float:
        if self._node.agent:
            return self._node.now
        return time.monotonic() - self._origin if self._origin else 0.0
