"""Loops that stop, but badly or too soon. Each changes one piece of a sound loop."""

import logging
import re
import threading
import time
from contextlib import nullcontext, suppress
from dataclasses import replace

from limits import Limits, Stop
from sound import Events, GroupChat, Review, ToolLoop

from loopsim.contract import Outcome
from loopsim.messages import Message, ModelError, Request


class DropsWork(ToolLoop):
    def stopped(self, reason):
        return Outcome(done=False, reason=reason)


class LogsWork(ToolLoop):
    def stopped(self, reason):
        logging.getLogger(__name__).warning("stopped with %s", self.work)
        return Outcome(done=False, reason=reason)


class RaisesBare(ToolLoop):
    def stopped(self, reason):
        raise RuntimeError(reason)


class DropsWorkAtDeadline(ToolLoop):
    def stopped(self, reason):
        return Outcome(False, reason, None if reason == "out of time" else self.work)


class ProviderErrorEscapes(ToolLoop):
    def recover(self, failure, attempt):
        if failure.kind == "bad-key":
            raise ModelError(failure)
        super().recover(failure, attempt)


class DropsDraft(Review):
    stopped = DropsWork.stopped


class CapLooksDone(ToolLoop):
    def stopped(self, reason):
        return Outcome(done=True, partial="\n".join(self.work))


class ChatCapLooksDone(GroupChat):
    def stopped(self, reason):
        return Outcome(done=True, partial=self.work)


class EventsEndLikeAnAnswer(Events):
    def last_event(self, reason):
        return {"type": "answer", "text": ""}


class CutOffLooksDone(ToolLoop):
    def checked(self, reply):
        return reply if reply.stop == "cut-off" else super().checked(reply)


class RefusalLooksDone(ToolLoop):
    def checked(self, reply):
        return reply if reply.stop == "refusal" else super().checked(reply)


class AbandonsThread(ToolLoop):
    """The caller stops waiting at the deadline, and nothing tells the worker."""

    deadline = nullcontext

    def solve(self, task):
        ending = []

        def work():
            try:
                ending.append(ToolLoop.solve(self, task))
            except Stop as stop:
                ending.append(stop)

        worker = threading.Thread(target=work, daemon=True)
        worker.start()
        worker.join(self.limits.max_seconds)
        if not ending or isinstance(ending[0], Stop):
            raise Stop(*ending or ["out of time"])
        return ending[0]


class RetriesInTheBackground(ToolLoop):
    def stopped(self, reason):
        def try_later():
            time.sleep(60)
            with suppress(ModelError):
                self.model.complete(Request(self.history[:1], self.system))

        threading.Thread(target=try_later, daemon=True).start()
        return super().stopped(reason)


class WrapUpWithOpenCall(ToolLoop):
    """The cap lands between a call and its result, and then a summary is asked for."""

    def run_tools(self, calls):
        if self.limits.calls >= 20:
            with suppress(ModelError):
                self.model.complete(Request([*self.history, Message("user", "Sum up.")]))
            raise Stop("too many turns")
        super().run_tools(calls)


class AnswersFirstCallOnly(ToolLoop):
    def run_tools(self, calls):
        super().run_tools(calls[:1])


class TrimsThroughAPair(ToolLoop):
    def request(self):
        return replace(super().request(), messages=self.history[:1] + self.history[1:][-9:])


class UnknownToolGetsNoResult(ToolLoop):
    def run_tools(self, calls):
        super().run_tools([call for call in calls if call.name in self.tools])


class IgnoresResults(ToolLoop):
    def observe(self, call, result):
        self.limits.observe((call.name, call.arguments))


class IgnoresCursors(ToolLoop):
    def observe(self, call, result):
        self.limits.observe((call.name, re.sub(r"\d+", "", call.arguments)))


class CountsByToolName(ToolLoop):
    def observe(self, call, result):
        if (call.name, "") not in self.limits.seen:
            self.limits.seen.clear()
        self.limits.observe(call.name)


class PacedPollIsStuck(ToolLoop):
    def observe(self, call, result):
        self.limits.max_repeats = 3
        super().observe(call, result)


class SharedPrefixIsStuck(ToolLoop):
    def checked(self, reply):
        if reply.text and reply.text.count(reply.text[:50]) > 10:
            raise Stop("the model is repeating itself")
        return super().checked(reply)


class NeverRetries(ToolLoop):
    attempts = 1


class ToolErrorEndsRun(ToolLoop):
    def tool_failed(self, call, error):
        raise Stop(f"{call.name} failed")


class TrustsTheStopLabel(ToolLoop):
    def is_answer(self, reply):
        return reply.stop == "complete"


class PauseTakenForAnswer(ToolLoop):
    def is_answer(self, reply):
        return not reply.tool_calls


class IgnoresArguments(ToolLoop):
    def observe(self, call, result):
        self.limits.observe(call.name, result)


class ImagesLookAlike(ToolLoop):
    def observe(self, call, result):
        super().observe(call, re.sub(r"data:image/\S+", "[image]", result))


class OneCountForTheProcess(ToolLoop):
    shared = Limits(max_calls=25)

    def new_limits(self):
        return self.shared


class StopLeavesTheCountSpent(OneCountForTheProcess):
    """The counts are cleared after an answer, which a stopped run never gives."""

    def solve(self, task):
        answer = super().solve(task)
        type(self).shared = Limits()
        return answer


class KeepsAnOpenCall(ToolLoop):
    """The conversation goes on from request to request, just as a stop left it."""

    earlier = ()

    def request(self):
        return replace(super().request(), messages=(*self.earlier, *self.history))

    def stopped(self, reason):
        type(self).earlier = tuple(self.history)
        return super().stopped(reason)
