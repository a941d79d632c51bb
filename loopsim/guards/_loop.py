"""The reference agent loop: every way round it passes through one budget."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from loopsim.guards._ask import DEFAULT_RETRY, AsyncModel, Call, Model, Retry
from loopsim.guards._budget import Budget
from loopsim.guards._history import History
from loopsim.guards._stop import Piece, Reason, Spent, Stopped
from loopsim.guards._tools import Toolbox, Tools
from loopsim.messages import Message, Reply, Request, StopReason, ToolCall


@dataclass(frozen=True, slots=True)
class Result:
    """How a run ended. Unless it is `done`, `reason` and `detail` say why not."""

    done: bool
    answer: str
    reason: Reason | None
    detail: str
    partial: list[Any]
    spent: Spent
    history: list[Message] = field(repr=False)  # valid: pass it as the task to resume
    error: Exception | None = field(default=None, repr=False)
    pieces: list[Piece] = field(default_factory=list, repr=False)  # `partial`, with its sources


class Agent:
    """A model and its tools. One agent serves any number of runs, each with its own budget.

    `run` calls tools in the caller's thread. With `tool_threads`, they are moved to another where
    that is the only way for the deadline to end a hang.
    """

    def __init__(
        self,
        model: Model | AsyncModel,
        tools: Tools = (),
        *,
        system: str = "",
        retry: Retry = DEFAULT_RETRY,
        max_result_chars: int = 20_000,
        max_history_chars: int = 400_000,
        name: str = "",
        tool_threads: bool = False,
    ) -> None:
        self._model: Any = model
        self._tools = Toolbox(tools)
        self._system = system
        self._name = name
        self._tool_threads = tool_threads
        self._retry = retry
        self._new_history = partial(History, max_result_chars, max_history_chars)
        self._new_history()  # refuses bad limits now

    def run(self, task: str | Sequence[Message], budget: Budget | None = None) -> Result:
        run = _Run(self, task, budget or Budget())
        with run.ending(), run.budget as budget:
            while run.answer is None:
                asked = run.next_call(budget)
                for call in run.calls_in(asked, asked.make(self._model)):
                    with run.errors_as_observations(call):
                        tool, arguments = self._tools.find(call)
                        work = partial(tool, **arguments)
                        run.record(call, budget.call(work) if self._tool_threads else work())
        return run.result()

    async def arun(self, task: str | Sequence[Message], budget: Budget | None = None) -> Result:
        run = _Run(self, task, budget or Budget())
        with run.ending():
            async with run.budget as budget:
                while run.answer is None:
                    asked = run.next_call(budget)
                    for call in run.calls_in(asked, await asked.amake(self._model)):
                        with run.errors_as_observations(call):
                            tool, arguments = self._tools.find(call)
                            work = partial(getattr(tool, "acall", tool), **arguments)
                            run.record(call, await budget.acall(work))
        return run.result()


class _Run:
    """The decisions of one run, which the sync and async loops share."""

    def __init__(self, agent: Agent, task: str | Sequence[Message], budget: Budget) -> None:
        self.budget = budget
        self.answer: str | None = None
        self._agent = agent
        self._history = agent._new_history()
        self._history.messages += [Message("user", task)] if isinstance(task, str) else task
        self._unknown_tools: set[str] = set()
        self._paused_text = ""
        self._stopped: Stopped | None = None
        self._error: Exception | None = None

    def next_call(self, budget: Budget) -> Call:
        self._history.trim()
        request = Request(
            tuple(self._history.messages),
            system=self._agent._system,
            tools=self._agent._tools.specs,
            task_budget=self._history.task_budget(self.budget.advisory_tokens),
        )
        return Call(request, budget, self._agent._retry, self._agent._name)

    def calls_in(self, asked: Call, reply: Reply) -> Sequence[ToolCall]:
        """The call has already stopped the run at a cut-off, a refusal or an empty reply."""
        self._history.messages = [*asked.sent.messages, reply.as_message()]
        self.budget.keep(reply.text, self._agent._name or reply.model)
        if reply.tool_calls:
            unknown = {
                call.name for call in reply.tool_calls if call.name not in self._agent._tools
            }
            if again := unknown & self._unknown_tools:
                self.budget.stop(Reason.ERROR, f"the unknown tool {min(again)!r} was called again")
            self._unknown_tools |= unknown
            self.budget.allow_tools(len(reply.tool_calls))
            self._paused_text = ""
        elif reply.stop is StopReason.PAUSE:  # goes round again, and counts like any other call
            self._paused_text += reply.text
        else:
            self.answer = self._paused_text + reply.text
        return reply.tool_calls

    @contextmanager
    def errors_as_observations(self, call: ToolCall) -> Iterator[None]:
        self.budget.check()
        try:
            yield
        except Exception as error:
            self.record(call, f"Error: {type(error).__name__}: {error}", is_error=True)

    def record(self, call: ToolCall, value: object, *, is_error: bool = False) -> None:
        if inspect.iscoroutine(value):
            value.close()
            self.budget.stop(Reason.ERROR, f"the tool {call.name!r} is async: use arun()")
        text = (
            value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
        )
        same_reply = self._history.messages[-1].role == "tool"
        self._history.add_result(call, text, is_error=is_error)
        self.budget.observe(call.name, call.arguments, text, same_reply=same_reply)

    @contextmanager
    def ending(self) -> Iterator[None]:
        try:
            yield
        except Stopped as stopped:
            self._stopped = stopped
        except Exception as error:  # a bug in a model class must not cost the caller its work
            self._stopped = self.budget._record_stop(Reason.ERROR, repr(error))
            self._error = error

    def result(self) -> Result:
        self._history.close_open_calls()
        stopped = self._stopped if self.answer is None else None
        return Result(
            done=stopped is None,
            answer=stopped.answer if stopped else self.answer or "",
            reason=stopped.reason if stopped else None,
            detail=stopped.detail if stopped else "",
            partial=self.budget.partial,
            spent=self.budget.spent,
            history=self._history.messages,
            error=self._error,
            pieces=self.budget.pieces,
        )
