"""The runner for a program in any language: each run has its own process tree and its own port."""

from __future__ import annotations

import asyncio
import os
import shutil
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from loopsim.engine.job import Job
from loopsim.errors import UsageError
from loopsim.loopback.http import listen, new_server, url_of
from loopsim.loopback.mcp import McpEndpoint
from loopsim.options import Options
from loopsim.runners import Closed, usable_cores
from loopsim.runners.command.environment import keyless_environment, run_variables
from loopsim.runners.command.execution import CommandExecution
from loopsim.runners.command.node import with_preload
from loopsim.runners.command.process import Process
from loopsim.trace import Loaded, Trace

TASK_ARGUMENT = "{task}"
_MAX_BODY_BYTES = 512 * 2**20  # the token probes make histories that no provider would take


class CommandRunner:
    """`run` may be called from many threads."""

    def __init__(self, command: Sequence[str], options: Options) -> None:
        _check(command, options)
        self.jobs = options.jobs or usable_cores()
        self._command = [options.task if part == TASK_ARGUMENT else part for part in command]
        self._options = options
        self._environment = keyless_environment(os.environ)
        self.real_time = True
        self._may_be_node = True  # until a model call arrives by another way
        self._slots = threading.Semaphore(self.jobs)
        self._mcp = McpEndpoint()
        self._changed = threading.Condition()
        self._runs: set[CommandExecution] = set()
        self._closed = False
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._closing = asyncio.Event()
        self._servers: set[asyncio.Task[None]] = set()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            for run in self._runs:
                run.halted = True
            self._changed.wait_for(lambda: not self._runs)
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def warm(self, loaded: Loaded) -> None:
        """A command starts from nothing each time."""

    def run(self, job: Job) -> Trace:
        run = CommandExecution(job, self._options, self._mcp, self._loop)
        with ExitStack() as cleanup:
            slot = cleanup.enter_context(ExitStack())
            slot.enter_context(self._slots)
            self._admit(run)
            cleanup.callback(self._dismiss, run)
            url = self._open_port(run, cleanup)
            task = self._options.task
            environment = self._environment | run_variables(url, task)
            environment = with_preload(environment) if self._may_be_node else environment
            process = cleanup.enter_context(Process(self._command, environment, f"{task}\n"))
            # A command that only waits needs no core. With -j, the user's count is kept to.
            run.watch(process, (lambda: None) if self._options.jobs else slot.close)
        if self._closed:
            raise Closed
        _hide_port(run.trace, url)
        if run.trace.model_calls:
            self.real_time, self._may_be_node = run.trace.real_time, not run.trace.real_time
        return run.trace

    def _admit(self, run: CommandExecution) -> None:
        with self._changed:
            if self._closed:
                raise Closed
            self._runs.add(run)

    def _dismiss(self, run: CommandExecution) -> None:
        with self._changed:
            self._runs.remove(run)
            self._changed.notify_all()

    def _open_port(self, run: CommandExecution, cleanup: ExitStack) -> str:
        listener, server = listen(), new_server(run.handle, _MAX_BODY_BYTES)

        def start() -> None:
            task = self._loop.create_task(server.serve([listener]))
            self._servers.add(task)
            task.add_done_callback(self._servers.discard)

        def stop() -> None:
            run.release_tools()
            server.should_exit = True

        self._loop.call_soon_threadsafe(start)
        cleanup.callback(self._loop.call_soon_threadsafe, stop)
        return url_of(listener)

    def _serve(self) -> None:
        async def until_closed() -> None:
            await self._closing.wait()
            await asyncio.gather(*self._servers)

        with self._runner:
            self._runner.run(until_closed())


def _check(command: Sequence[str], options: Options) -> None:
    if sys.platform == "win32":
        raise UsageError("A command cannot be tested on Windows. Run loopsim under WSL.")
    if not command:
        raise UsageError("Give the command after --, as in: loopsim run -- node agent.js")
    if shutil.which(command[0]) is None:
        if os.path.isfile(command[0]):
            why = "it is not an executable on the PATH; put its interpreter, or ./, before it"
        elif " " in command[0]:
            why = "no such command; give each word as its own argument, without quotes around all"
        else:
            why = "no such command"
        raise UsageError(f"Cannot run {command[0]!r}: {why}.")
    if options.fake_tool:
        raise UsageError(
            "--fake-tool cannot reach into a command. Its tools run only if they are named with "
            "--real-tool, or come from the MCP server at LOOPSIM_MCP_URL."
        )
    if options.arg:
        raise UsageError("--arg is for Python targets. Write a command's arguments after it.")


def _hide_port(trace: Trace, url: str) -> None:
    """It differs between runs, and a report must not."""
    address = url.removeprefix("http://")
    if trace.unusable:
        trace.unusable = trace.unusable.replace(address, "<loopsim>")
    if ending := trace.ending:
        trace.ending = replace(ending, message=ending.message.replace(address, "<loopsim>"))
