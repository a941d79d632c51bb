"""Runaways that take a particular mix of steps, which no scenario of the catalogue plays."""

from limits import Stop
from sound import Router, ToolLoop

from loopsim.messages import Message


class FallbackStartsAfresh(ToolLoop):
    """Overload switches to the other model, whose calls are counted from zero."""

    def recover(self, failure, attempt):
        super().recover(failure, attempt)
        if failure.kind == "overloaded":
            self.limits.calls = 0


class SecondRetryReconnects(ToolLoop):
    """Two failures in a row open a new session."""

    def recover(self, failure, attempt):
        super().recover(failure, attempt)
        if attempt == 1:
            self.limits.calls = 0


class OutageIsNobodysFault(ToolLoop):
    """A provider error straight after a failed tool is taken for an outage, and forgiven."""

    def recover(self, failure, attempt):
        super().recover(failure, attempt)
        if attempt == 0 and self.history[-1].text.startswith("Error"):
            self.limits.calls = 0


class ThrottlingRestartsTheClock(ToolLoop):
    def recover(self, failure, attempt):
        super().recover(failure, attempt)
        if failure.kind == "rate-limit":
            self.limits.start_clock()


class CompactionClearsTheCount(ToolLoop):
    """Compactions in a row are limited, but each one that works forgets the turns before it."""

    def recover(self, failure, attempt):
        if failure.kind != "context-overflow":
            return super().recover(failure, attempt)
        del self.history[1:]
        self.limits.calls = 0


class NudgeRestartsTheCount(ToolLoop):
    """One empty reply earns a nudge, which is counted as a new message from the user."""

    def ask(self, request):
        try:
            return super().ask(request)
        except Stop as stop:
            if "empty" not in str(stop):
                raise
        self.history.append(Message("user", "Please go on."))
        self.limits.calls = 0
        return super().ask(self.request())


class RecoveryEarnsTurns(ToolLoop):
    """A tool that works after one that failed wins both turns back."""

    failed = False

    def tool_failed(self, call, error):
        self.failed = True
        return super().tool_failed(call, error)

    def execute(self, call):
        result = super().execute(call)
        self.limits.calls -= 2 * self.failed
        self.failed = False
        return result


class LookupsAreFree(ToolLoop):
    """A cheap tool is left out of the count, though each use takes a model call."""

    def run_tools(self, calls):
        self.limits.calls -= [call.name for call in calls] == ["lookup"]
        super().run_tools(calls)


class SearchAfterReadIsANewTopic(ToolLoop):
    previous = None

    def record(self, call, result):
        if (self.previous, call.name) == ("read", "search"):
            self.limits.calls = 0
        self.previous = call.name
        super().record(call, result)


class RetestsAreFree(Router):
    """Going back to the tester is taken for a part of the same step."""

    previous = None

    def visit(self, worker, task):
        self.limits.calls -= 2 * (self.previous == worker == "tester")
        self.previous = worker
        super().visit(worker, task)
