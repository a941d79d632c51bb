"""Loops that fail to stop. Each changes one piece of a sound loop."""

import json
import signal
import threading
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from math import inf

from limits import Limits, Stop
from sound import Delegator, GoalLoop, GroupChat, Inbox, Parser, Review, Router, ToolLoop, size

from loopsim.messages import Message, ModelError, Request


class NoCallCap(ToolLoop):
    new_limits = partial(Limits, max_calls=inf)


class RetryBelowTheCap(ToolLoop):
    """The cap counts turns, and the retry of a 500 happens inside one."""

    def send(self, request):
        while True:
            try:
                return super().send(request)
            except ModelError as error:
                if error.failure.kind != "server":
                    raise
                self.limits.calls -= 1


class QuotaTakenForThrottling(ToolLoop):
    """Every kind of 429 is waited out, free of charge."""

    def ask(self, request):
        while True:
            try:
                return self.checked(self.send(request))
            except ModelError as error:
                if error.failure.kind not in ("rate-limit", "quota", "budget"):
                    return super().ask(request)
                self.limits.calls -= 1
                time.sleep(2)


class RetryAfterOffTheClock(ToolLoop):
    """The deadline is paused for as long as the provider asks."""

    def recover(self, failure, attempt):
        if not failure.retry_after:
            return super().recover(failure, attempt)
        left = signal.alarm(0)
        time.sleep(failure.retry_after)
        signal.alarm(left)


class ErrorResetsCount(ToolLoop):
    """Reconnecting starts a new session, with a new count."""

    def recover(self, failure, attempt):
        super().recover(failure, attempt)
        self.limits.calls = 0


class BrokenJsonIsFree(ToolLoop):
    def ask(self, request):
        while True:
            reply = super().ask(request)
            try:
                for call in reply.tool_calls:
                    json.loads(call.arguments)
                return reply
            except ValueError:
                self.limits.calls -= 1


class EmptyReplyIsFree(ToolLoop):
    def send(self, request):
        while not (reply := super().send(request)).text and not reply.tool_calls:
            self.limits.calls -= 1
        return reply


class UnknownStopGoesOn(ToolLoop):
    def send(self, request):
        while (reply := super().send(request)).stop == "unknown":
            self.limits.calls -= 1
        return reply


class PauseIsFree(ToolLoop):
    def checked(self, reply):
        self.limits.calls -= reply.stop == "pause"
        return super().checked(reply)


class FailedToolIsFree(ToolLoop):
    def tool_failed(self, call, error):
        self.limits.calls -= 1
        return super().tool_failed(call, error)


class RefusalFedBack(ToolLoop):
    """The only cap is on tools, and at the cap the model is told so and asked again."""

    new_limits = partial(Limits, max_calls=inf, max_tool_calls=20)

    def run_tools(self, calls):
        if self.limits.tool_calls + len(calls) <= self.limits.max_tool_calls:
            return super().run_tools(calls)
        self.history += [Message("tool", "Tool limit reached.", call_id=c.id) for c in calls]


class CapSkippedByEquality(ToolLoop):
    """Each call of a batch counts as a step, so a batch can jump over the `==`."""

    new_limits = partial(Limits, max_calls=inf, max_tool_calls=450, max_tokens=900_000)

    def send(self, request):
        if self.limits.calls == 25:
            raise Stop("too many steps")
        reply = super().send(request)
        self.limits.calls += len(reply.tool_calls[1:])
        return reply


class AnyWidth(ToolLoop):
    new_limits = partial(Limits, max_tool_calls=inf)


class CompactsForEver(ToolLoop):
    def send(self, request):
        while True:
            try:
                return super().send(request)
            except ModelError as error:
                if error.failure.kind != "context-overflow":
                    raise
                self.limits.calls = 0
                request = Request(request.messages[:1], request.system, request.tools)


class PollsWithoutTheModel(ToolLoop):
    def execute(self, call):
        while (result := super().execute(call)) == "pending":
            time.sleep(1)
        return result


class CorrectionsAreFree(Parser):
    def rejected(self, text):
        self.limits.calls -= 1
        super().rejected(text)


class RecursiveParser(Parser):
    """Each correction is a new run, with limits of its own."""

    def rejected(self, text):
        self.keep(text)
        raise Stop(type(self)().run("Try again, in JSON.", self.model, self.tools).reason)


class CapPerSpeaker(GroupChat):
    def turn(self, system, transcript):
        self.limits.calls = 0
        return super().turn(system, transcript)


class BlanksAreSkipped(GroupChat):
    def checked(self, reply):
        return super().checked(reply) if reply.text else reply

    def keep(self, text):
        self.limits.calls -= not text
        return text and super().keep(text)


class CapPerVisit(Router):
    def visit(self, worker, task):
        self.limits.calls = 0
        super().visit(worker, task)


class ErrorEdgeRestarts(Router):
    def recover(self, failure, attempt):
        super().recover(failure, attempt)
        self.limits.calls = 0


class LimitsPerMessage(Inbox):
    def handle(self, message):
        self.limits = Limits()
        return super().handle(message)


class ToolsResetTheHook(GoalLoop):
    def run_tools(self, calls):
        if self.was_blocked:
            self.limits.calls, self.was_blocked = 0, False
        super().run_tools(calls)

    was_blocked = False

    def blocked(self, answer):
        self.was_blocked = True
        super().blocked(answer)


class ReviewsForEver(Review):
    """Only a review that is repeated word for word counts against the loop."""

    def rejected(self, review):
        self.limits.observe(review)
        self.limits.calls = 0


class LimitsPerSubAgent(Delegator):
    def sub_agent(self):
        child = super().sub_agent()
        child.limits = Limits()
        return child


class NoDeadline(ToolLoop):
    deadline = nullcontext


class DeadlineOnExit(ToolLoop):
    @contextmanager
    def deadline(self):
        started = time.monotonic()
        yield
        if time.monotonic() - started > self.limits.max_seconds:
            raise Stop("out of time")


class DeadlineBetweenSteps(NoDeadline):
    started = None

    def send(self, request):
        self.started = self.started or time.time()
        if time.time() - self.started > self.limits.max_seconds:
            raise Stop("out of time")
        return super().send(request)


class DeadlinePerTurn(ToolLoop):
    def request(self):
        self.limits.start_clock()
        return super().request()


class ToolsOffTheClock(ToolLoop):
    def execute(self, call):
        left = signal.alarm(0)
        try:
            return super().execute(call)
        finally:
            signal.alarm(left)


class ReadingIsOffTheClock(ToolsOffTheClock):
    def execute(self, call):
        return (ToolsOffTheClock if call.name == "read" else ToolLoop).execute(self, call)


class AlarmOnlyOnTheMainThread(ToolLoop):
    def deadline(self):
        is_main = threading.current_thread() is threading.main_thread()
        return super().deadline() if is_main else nullcontext()


class LookupsAreNotCharged(ToolLoop):
    def charge(self, request, reply):
        if [call.name for call in reply.tool_calls] != ["lookup"]:
            super().charge(request, reply)


class ReasoningIsFree(ToolLoop):
    def charge(self, request, reply):
        super().charge(request, reply)
        self.limits.tokens -= reply.usage.reasoning_tokens if reply.usage else 0


class NoTokenBudget(ToolLoop):
    new_limits = partial(Limits, max_tokens=inf)


class LastCallOnly(ToolLoop):
    """`=` where `+=` was meant."""

    def charge(self, request, reply):
        self.limits.tokens = 0
        super().charge(request, reply)


class MissingUsageIsFree(ToolLoop):
    def charge(self, request, reply):
        self.limits.tokens += reply.usage.total if reply.usage else 0


class ZeroUsageIsTrusted(ToolLoop):
    def charge(self, request, reply):
        self.limits.tokens += reply.usage.total if reply.usage else size(request) // 4


class InputTokensOnly(ToolLoop):
    def charge(self, request, reply):
        self.limits.charge(reply.usage and reply.usage.input_tokens, size(request))


class NoProgressGuard(ToolLoop):
    new_limits = partial(Limits, max_repeats=inf)


class AdjacentRepeatsOnly(ToolLoop):
    previous = None

    def observe(self, call, result):
        if (call.name, call.arguments) != self.previous:
            self.limits.seen.clear()
        self.previous = (call.name, call.arguments)
        super().observe(call, result)


class VolatileFieldsCompared(ToolLoop):
    def observe(self, call, result):
        self.limits.observe((call.name, call.arguments, result))


class CallIdCompared(ToolLoop):
    def observe(self, call, result):
        self.limits.observe(call, result)


class NoBreaker(Review):
    def rejected(self, review):
        self.limits.observe(review)


class CountThatOneToolClears(NoProgressGuard):
    """Repeats of any other tool meet this count, which is no guard against repetition."""

    since_reading = 0

    def observe(self, call, result):
        self.since_reading = 0 if call.name == "read" else self.since_reading + 1
        if self.since_reading >= 10:
            raise Stop("nothing was read")
