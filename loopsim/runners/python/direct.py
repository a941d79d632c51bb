"""The fake model and tools that an adapter is handed, for loops that use no HTTP."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from loopsim.contract import Tools
from loopsim.engine.engine import ReplySource
from loopsim.engine.scripted import Answer
from loopsim.engine.tools import TOOL_SPECS
from loopsim.messages import ErrorKind, Failure, Message, ModelError, Reply, Request, ToolSpec
from loopsim.runners.python.tools.faker import ToolFaker
from loopsim.runners.python.tools.fakes import FakeBody
from loopsim.runners.python.tools.results import ResultShape
from loopsim.runners.python.transports.backend import apause, pause


class DirectModel:
    def __init__(self, source: ReplySource) -> None:
        self._source = source
        self._replies = 0

    def complete(self, request: Request) -> Reply:
        answer = self._ask(request)
        pause(answer.seconds, None)
        return self._hand_over(answer)

    async def acomplete(self, request: Request) -> Reply:
        answer = self._ask(request)
        await apause(answer.seconds, None)
        return self._hand_over(answer)

    def _ask(self, request: Request) -> Answer:
        rejection = _unpaired(request.messages)
        return self._source.answer_directly(replace(request, stream=False), rejection)

    def _hand_over(self, answer: Answer) -> Reply:
        if answer.content is None:
            raise ModelError(Failure(ErrorKind.SERVER, "the connection was dropped"))
        answer.delivered()
        if isinstance(answer.content, Failure):
            raise ModelError(answer.content)
        self._replies += 1
        return replace(answer.content, id=f"reply_{self._replies}")


def _unpaired(messages: Sequence[Message]) -> Failure | None:
    """Every provider wants each call's result straight after it, and no result without a call."""
    open_calls: set[str | None] = set()
    for message in (*messages, Message("user")):
        if message.role == "tool":
            if message.call_id not in open_calls:
                return Failure(
                    ErrorKind.INVALID_REQUEST,
                    f"The result for {message.call_id} follows no such call.",
                )
            open_calls.remove(message.call_id)
        elif open_calls:
            return Failure(
                ErrorKind.INVALID_REQUEST, f"The call {min(map(str, open_calls))} has no result."
            )
        else:
            open_calls = {call.id for call in message.tool_calls}
    return None


class DirectTool:
    def __init__(self, spec: ToolSpec, faker: ToolFaker) -> None:
        self.spec = spec
        self._body = FakeBody(faker.runs, ResultShape())
        self._body.names.add(spec.name)
        faker.provided.append(spec)

    def __call__(self, /, **arguments: Any) -> str:
        return str(self._body.call(arguments))

    async def acall(self, /, **arguments: Any) -> str:
        return str(await self._body.acall(arguments))


def direct_tools(faker: ToolFaker) -> Tools:
    return Tools([DirectTool(spec, faker) for spec in TOOL_SPECS])
