"""What one request and its reply cost a budget, and what they show of the run's progress."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from itertools import takewhile
from weakref import WeakKeyDictionary

from loopsim.guards._ask import asking, input_estimate, setting
from loopsim.guards._bill import Bill
from loopsim.guards._budget import Budget
from loopsim.guards._fingerprint import without_numbers
from loopsim.guards._history import NOT_FINISHED
from loopsim.guards._scope import current_budget
from loopsim.guards._stop import NoBudget, Piece
from loopsim.messages import Message, Request, StopReason, ToolCall, estimate_tokens
from loopsim.wire import Api, WireError, edits, find_api, metering
from loopsim.wire.registry import path_of

_FIRST_TALLY_BYTES = 16_384
_MOST_REMEMBERED = 1024
_QUOTE_CHARS = 20  # less than this may be in a prompt by chance, as a label is
_REMINDER_CHARS = 200

# The layer that is sending a request, its body, and who pays. Clients are built on one another.
sending: ContextVar[tuple[object, bytes, Budget] | None] = ContextVar("loopsim_send", default=None)


@dataclass(slots=True)
class _Traffic:
    """What a run's requests leave out: with server-side history, they hold results but no calls."""

    calls: deque[ToolCall] = field(default_factory=lambda: deque(maxlen=1024))
    latest_calls: Sequence[ToolCall] = ()
    observed: deque[int] = field(default_factory=lambda: deque(maxlen=64))  # hashes of results
    context_tokens: int = 0  # estimated, up to the end of the latest reply
    latest_length: int = 0  # of the history that the latest reply answered
    latest_words: str = ""  # the opening of that reply
    coined: set[str] = field(default_factory=set)  # openings that the model wrote unprompted


_traffic: WeakKeyDictionary[Budget, _Traffic] = WeakKeyDictionary()
_pending: OrderedDict[str, Exchange] = OrderedDict()  # background calls, by the id of the reply


@dataclass(frozen=True, slots=True, eq=False)
class Layer:
    """One guarded way out of the process, and who pays for the calls that take it."""

    budget: Budget | None = None
    outside: Budget | None = None  # pays where no `with` statement does
    is_sdk: bool = True  # otherwise a path such as /api/chat may belong to any service

    def begin(self, method: str, url: str, body: bytes, *, may_edit: bool) -> Exchange | None:
        """None for a request that is no model call, or that has been counted already."""
        outer = sending.get()
        if asking.get() or (outer and outer[0] is not self and body in (outer[1], b"")):
            return None
        payer = self.budget or current_budget() or self.outside
        if _pending and (earlier := _pending.get(path_of(url).rpartition("/")[2])):
            return earlier.fetched_by(payer or Budget(enforce=False))
        api, request = find_api(method, url), None
        with suppress(WireError):  # the provider may understand what we cannot, and bill for it
            request = api.read_request(url, body) if api else None
        if not request and not (api and (self.is_sdk or metering.model_named(url, body))):
            # This is a guess, so it may count a request but not refuse one for want of a budget.
            if payer is None or not metering.looks_like_model_call(method, url, body):
                return None
        elif payer is None:
            raise NoBudget(
                "this client is guarded, but no budget is active: call the agent inside "
                "`with Budget():` or a function that is @budgeted, or give the guard a budget"
            )
        return _started(api, request, url, body, payer, may_edit and payer.enforce)


def _started(
    api: Api | None, request: Request | None, url: str, body: bytes, budget: Budget, may_edit: bool
) -> Exchange:
    traffic = _traffic.setdefault(budget, _Traffic())
    estimate = input_estimate(request) if request else estimate_tokens(len(body))
    request = request or Request((), model=metering.model_named(url, body))
    if continued := metering.continues(body):
        estimate += traffic.context_tokens
    # A retry, a second sample or another agent may be sent the same results again.
    new = tuple(_since_last_turn(request.messages))
    if (key := hash(body if continued else (len(request.messages), new))) not in traffic.observed:
        traffic.observed.append(key)
        _observe_results(request.messages, budget, traffic)
    bill = budget.step(estimate, model=request.model, url=url)
    # A stop may have fallen between a call and its result, in an earlier turn.
    if api and may_edit and new and edits.open_calls(request.messages):
        body = edits.with_results(api, body, NOT_FINISHED)
    if api and may_edit and bill.notice:
        body = edits.with_notice(api, body, bill.notice, forbid_tools=bill.closing)
    follows = continued or _follows_on(request.messages, traffic)
    return Exchange(api, body, request, budget, bill, estimate, follows)


@dataclass(eq=False)
class Exchange:
    api: Api | None
    body: bytes  # as it is to be sent
    request: Request
    budget: Budget
    bill: Bill
    estimate: int
    follows_on: bool  # the model has been shown what it said last

    def __post_init__(self) -> None:
        self._meter = metering.Meter(self.api, self.estimate)
        self._next_tally = _FIRST_TALLY_BYTES
        self._accepted = False

    def fetched_by(self, budget: Budget) -> Exchange:
        """A poll for a background reply, whose usage goes on the bill of the call that began it."""
        return replace(self, budget=budget, body=b"")

    @contextmanager
    def sent_by(self, layer: Layer) -> Iterator[None]:
        with setting(sending, (layer, self.body, self.budget)):
            yield

    @property
    def is_over(self) -> bool:
        return self._meter.ended or self._meter.failed

    def answered(self, status: int) -> bool:
        """Whether the body is a reply, to be given to `feed`."""
        if status >= 300 and self.body:
            self.bill.refused()
        return status < 300

    def feed(self, piece: bytes) -> None:
        meter = self._meter
        if not meter.size:
            for budget in self.budget._chain:
                budget._drafts[self] = self._so_far
        meter.feed(piece)
        # An SDK may leave at the last event, and some libraries give no sign of a body's end.
        if meter.ended or (not self.request.stream and piece[-8:].rstrip().endswith(b"}")):
            self.tally()
        elif self.request.stream and meter.size >= self._next_tally:
            self._next_tally = meter.size * 11 // 10
            self.tally()
            if not meter.ended:
                self.budget.check_tokens()

    def tally(self) -> None:
        """Charge for what has arrived. It may be called any number of times."""
        meter = self._meter
        usage, reply = meter.usage()[0], meter.reply()
        self.bill.settle(usage, reply.model)
        if meter.pending and reply.id:
            _pending[reply.id] = self
            if len(_pending) > _MOST_REMEMBERED:
                _pending.popitem(last=False)
        elif meter.ended and not (meter.failed or self._accepted):
            self._accepted = True
            _pending.pop(reply.id, None)
            self._forget_draft()
            self._accept(reply.as_message(), reply.stop)

    def close(self) -> None:
        self.tally()
        if self._forget_draft():
            self.budget._keep(self._so_far())

    def _so_far(self) -> Piece:
        return Piece("text", self.request.model, self._meter.reply().text)

    def _forget_draft(self) -> bool:
        return any([budget._drafts.pop(self, None) for budget in self.budget._chain])  # noqa: C419

    def _accept(self, said: Message, stop: StopReason) -> None:
        budget, traffic = self.budget, _traffic.setdefault(self.budget, _Traffic())
        traffic.context_tokens = self.estimate + estimate_tokens(said.chars)
        traffic.calls += said.tool_calls
        traffic.latest_calls = said.tool_calls
        traffic.latest_length = len(self.request.messages)
        traffic.latest_words = words = said.text.strip()[: 2 * _QUOTE_CHARS]
        if len(traffic.coined) < _MOST_REMEMBERED and not _quotes(self.request.messages, words):
            traffic.coined.add(words)
        if said.tool_calls or stop is StopReason.PAUSE or self.bill.closing:
            budget._keep(
                Piece("answer" if self.bill.closing else "text", self.request.model, said.text)
            )
            if said.tool_calls:
                budget.allow_tools(len(said.tool_calls))
            return
        new = _since_last_turn(self.request.messages)
        # The same reply to a request that does not follow on is one more sample, not a loop.
        context = _media(new) if self.follows_on else object()
        prompt = new[-1].text if new else ""
        budget.observe(text=said.text, result=prompt, speaker=self.request.model, context=context)


def _since_last_turn(messages: Sequence[Message]) -> list[Message]:
    return list(takewhile(lambda m: m.role != "assistant", reversed(messages)))[::-1]


def _media(messages: Sequence[Message]) -> list[str]:
    return [digest for message in messages for digest in message.media]


def _quotes(messages: Sequence[Message], words: str) -> bool:
    return any(words in message.text for message in messages[-3:])


def _follows_on(messages: Sequence[Message], traffic: _Traffic) -> bool:
    """The history has grown, or else the prompt quotes the model's own last words."""
    if 0 < traffic.latest_length < len(messages):
        return True
    words = traffic.latest_words
    by_chance = len(words) < _QUOTE_CHARS and words not in [m.text.strip() for m in messages[-2:]]
    return words in traffic.coined and not by_chance and _quotes(messages, words)


def _observe_results(messages: Sequence[Message], budget: Budget, traffic: _Traffic) -> None:
    new = _since_last_turn(messages)
    turn = messages[-len(new) - 1] if len(new) < len(messages) else None
    calls = {c.id: c for c in (turn.tool_calls if turn else traffic.calls)}
    steps = [(calls[m.call_id], m.text) for m in new if m.call_id in calls]
    # A page may come after the result of a click. A short message is more likely a countdown.
    shown = [m.text for m in new if steps and m.role == "user"]
    shown = [text if len(text) > _REMINDER_CHARS else without_numbers(text) for text in shown]
    if turn and new and not steps:  # some frameworks send results back as user text
        steps = [(call, new[-1].text) for call in traffic.latest_calls]
    context = _media(new) + shown
    for index, (call, result) in enumerate(steps):
        budget.observe(call.name, call.arguments, result, same_reply=index > 0, context=context)
