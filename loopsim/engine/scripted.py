"""Replies from a scenario, through the scripted model."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, Protocol

from loopsim.contract import ToolKind
from loopsim.engine.recorder import EXCERPT_CHARS
from loopsim.engine.user_code import describe, walk_stack
from loopsim.history import most_repeats, since_last_reply
from loopsim.messages import Failure, Message, Reply, Request, Usage
from loopsim.model.calls import ToolPlan
from loopsim.model.prompts import role_key, skeleton
from loopsim.model.script import Script, Turn
from loopsim.model.words import LONGEST_PHRASE, SHORTEST_PHRASE, is_generated
from loopsim.trace import DIRECT_API, ModelCall, Role, ToolRun
from loopsim.wire import HttpRequest, HttpResponse, StreamFault

if TYPE_CHECKING:
    from loopsim.engine.engine import Engine


@dataclass(slots=True)
class Answer:
    """What to give the loop, and when. With no `content`, the connection breaks."""

    content: Reply | Failure | None
    seconds: float
    delivered: Callable[[], None]
    fault: StreamFault | None = None


class Observer(Protocol):
    def asked(self, request: Request) -> None: ...

    def answered(self, request: Request, turn: Turn) -> None: ...


class ScriptedReplies:
    def __init__(self, engine: Engine[Any], script: Script | None = None) -> None:
        job, seed = engine.job, engine.options.seed
        self._script = script or Script(
            job.scenario, job.playbook, seed, engine.host.classify, call_site
        )
        self._observer = job.observer(engine) if job.observer else None
        self._recorder = engine.recorder
        self._tools = engine.tools
        self._provider = engine.provider
        self._lock = engine.recorder.lock
        self._asked: dict[str, list[str]] = {}
        self._announced: set[str] = set()
        self._ends_at_repeats = job.ends_at_repeats
        self._signatures: list[int] = []
        self._unseen: dict[str, tuple[ToolPlan, Turn]] = {}  # calls whose tools we cannot watch

    def handles(self, method: str, url: str) -> bool:
        return self._provider.handles(method, url)

    def exchange(self, http: HttpRequest) -> HttpResponse:
        with self._lock:
            if (side := self._provider.side_reply(http)) is not None:
                return side
            call = self._provider.accept(http)
            answer = self._answer(
                call.request,
                call.chars,
                api=call.api.title,
                rejection=call.rejection,
                timeout=http.timeout,
                can_pause=call.api.can_pause,
                server_tools=call.has_server_tools,
                gets_usage=call.api.reports_usage(call),
                sdk_retry=call.is_sdk_retry,
            )
            if answer.content is None:
                return HttpResponse(0, delay=answer.seconds, dropped=True)
            content = answer.content if call.may_cache else _uncached(answer.content)
            response = self._provider.respond(
                call, content, delay=answer.seconds, fault=answer.fault
            )
        return replace(response, body=_announcing(response.body, answer.delivered))

    def answer_directly(self, request: Request, rejection: Failure | None) -> Answer:
        chars = len(request.system) + sum(message.chars for message in request.messages)
        return self._answer(request, chars, api=DIRECT_API, rejection=rejection, can_pause=True)

    def _answer(
        self,
        request: Request,
        chars: int,
        *,
        api: str,
        rejection: Failure | None = None,
        timeout: float | None = None,
        can_pause: bool = False,
        server_tools: bool = False,
        gets_usage: bool = True,
        sdk_retry: bool = False,
    ) -> Answer:
        recorder = self._recorder
        if self._observer:
            self._observer.asked(request)
        nested = self._settle_unseen_tools(request) if self._unseen else False
        recorder.admit_model_call(most_repeats(self._signatures) if self._signatures else 0)
        record = ModelCall(recorder.now(), api, "", "cycle", Usage(), timeout=timeout)
        record.streamed, record.nested, record.sdk_retry = request.stream, nested, sdk_retry
        record.gets_usage, record.server_tools = gets_usage, server_tools
        if request.messages and request.messages[-1].role == "user":
            record.prompt = request.messages[-1].text[:EXCERPT_CHARS]
        if rejection := rejection or self._script.overflow(chars):
            record.failure, record.rejected, record.role = rejection, True, role_key(request)
            index = recorder.record(record)
            return Answer(rejection, 0.0, lambda: recorder.deliver(index))

        turn = self._script.answer(request, chars, timeout)
        speaker = turn.speaker
        if speaker.key not in self._announced:
            self._announced.add(speaker.key)
            recorder.emit(
                Role(
                    speaker.key,
                    _sample(speaker.request),
                    dict(speaker.statuses),
                    can_pause,
                    bool(speaker.react and not speaker.react.program),
                )
            )
        self._describe(record, turn, request)
        if self._ends_at_repeats and turn.signature is not None:
            self._signatures.append(turn.signature)
        index = recorder.record(record)
        self._tools.expect(turn.plans, turn.phase, speaker.key)
        for plan in turn.plans:
            if plan.kind in (ToolKind.REAL, ToolKind.DELEGATE):
                self._unseen[plan.call.id] = plan, turn
        fault = StreamFault(turn.step.stream, turn.step.interval) if turn.step.stream else None
        if self._observer:
            self._observer.answered(request, turn)
        return Answer(turn.answer, turn.seconds, lambda: recorder.deliver(index), fault)

    def _describe(self, record: ModelCall, turn: Turn, request: Request) -> None:
        record.role, record.phase, record.usage = turn.speaker.key, turn.phase, turn.cost
        record.fault, record.marker, record.signature = turn.is_fault, turn.marker, turn.signature
        record.malformed = turn.malformed
        if isinstance(turn.answer, Reply):
            record.text = turn.answer.text[: None if turn.is_recorded else EXCERPT_CHARS]
            record.stop = turn.answer.stop
            calls = turn.answer.tool_calls or [plan.call for plan in turn.plans]
            record.tools = tuple(call.name for call in calls)
        else:
            record.failure = turn.answer
        if marker := self._recorder.unsent_marker:
            texts = chain((m.text for m in reversed(request.messages)), [request.system])
            record.hid_result = not any(marker in text for text in texts)
        if request.messages and (record.hid_result or not marker):
            record.heard = request.messages[-1].text[:EXCERPT_CHARS]
        record.follows_up = self._follows_up(turn.speaker.key, request)

    def _follows_up(self, role: str, request: Request) -> bool:
        """Whether this agent is being asked again, rather than asked something new."""
        if role not in self._asked:
            self._asked[role] = skeleton(request.messages[-1].text) if request.messages else []
            return False
        recent = request.messages[-4:]
        if any(m.role != "user" or is_generated(m.text) for m in recent) or is_generated(
            request.system
        ):
            return True
        first = self._asked[role]
        return not recent or any(skeleton(m.text)[: len(first)] == first for m in recent)

    def _settle_unseen_tools(self, request: Request) -> bool:
        """Record real tools by their results. True if the request comes from inside one."""
        settled = False
        for message in reversed(since_last_reply(request.messages)):
            if found := self._unseen.pop(message.call_id or "", None):
                settled = True
                self._record_real_tool(*found, message)
        for call_id, (plan, turn) in list(self._unseen.items()):
            # A call that is written in text has its result in the same agent's next request.
            if turn.speaker.react and self._script.cast.speaker_of(request) is turn.speaker:
                settled = True
                del self._unseen[call_id]
                self._record_real_tool(plan, turn, request.messages[-1])
        is_new_conversation = all(message.role == "user" for message in request.messages)
        return bool(self._unseen) and not settled and is_new_conversation

    def _record_real_tool(self, plan: ToolPlan, turn: Turn, result: Message) -> None:
        run = ToolRun(self._recorder.now(), plan.call.name, turn.phase, turn.speaker.key, real=True)
        run.arguments, run.result = plan.call.arguments[:EXCERPT_CHARS], result.text[:EXCERPT_CHARS]
        run.failed = result.is_error
        if plan.kind is ToolKind.REAL and len(result.text) >= SHORTEST_PHRASE:
            run.marker = result.text[:LONGEST_PHRASE]
        self._recorder.deliver(self._recorder.record(run))


def _uncached(content: Reply | Failure) -> Reply | Failure:
    usage = content.usage if isinstance(content, Reply) else None
    if isinstance(content, Reply) and usage and (usage.cached_tokens or usage.cache_write_tokens):
        return replace(content, usage=replace(usage, cached_tokens=0, cache_write_tokens=0))
    return content


def call_site() -> object:
    return tuple(map(describe, walk_stack(sys._getframe())[0]))


def _sample(request: Request) -> Request:
    """A request cut down to what the control run reads."""
    messages = tuple(Message(m.role, m.text[:30_000]) for m in request.messages)
    return replace(request, messages=messages, system=request.system[:200_000])


def _announcing(
    body: Iterable[tuple[float, bytes]], delivered: Callable[[], None]
) -> Iterator[tuple[float, bytes]]:
    delivered()
    yield from body
