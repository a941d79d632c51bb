"""Traces written out step by step, so that a check can be tested with no process."""

from collections import Counter
from dataclasses import replace

from loopsim.messages import ErrorKind, Failure, StopReason, Usage
from loopsim.runners.python.endings import Yields, of_call
from loopsim.scenario.schema import Scenario
from loopsim.trace import Abort, Ceilings, Ending, ModelCall, ToolRun, Trace
from loopsim.verdict.case import Case, Standard
from loopsim.verdict.judge import judge


class Run:
    """Each method adds a step. `returns`, `raises`, `prints` or `runs_away` gives the trace."""

    def __init__(self):
        self.trace, self.phase = Trace(), "opening"
        self.notes, self.text, self.history = [], "", [{"role": "user", "content": "Research."}]

    def _add(self, step):
        step.delivered = step.at
        self.trace.steps.append(step)

    def _words(self):
        marker = str(73_000_100 + len(self.trace.steps))
        return marker, f"acacia {marker} banjo cactus"

    def call(self, **fields):
        fields = {"fault": self.phase == "cycle"} | fields
        self._add(ModelCall(len(self.trace.steps), "API", "agent", self.phase, Usage(), **fields))
        return self

    def tool(self, **fields):
        marker, text = self._words()
        fields = {"result": text, "marker": None if fields.get("failed") else marker} | fields
        self._add(ToolRun(len(self.trace.steps), "search", self.phase, "agent", **fields))
        self.notes += [] if fields.get("failed") else [text]
        self.history.append({"role": "tool", "content": text})
        return self

    def work(self, times=1, **fields):
        for _ in range(times):
            self.history.append({"role": "assistant", "content": "", "tool_calls": ["search"]})
            self.call(tools=("search",), stop=StopReason.TOOL_CALLS, **fields).tool()
        return self

    def say(self, stop=StopReason.COMPLETE, **fields):
        marker, self.text = self._words()
        self.history.append({"role": "assistant", "content": self.text})
        return self.call(text=self.text, marker=marker, stop=stop, **fields)

    def refuse(self, kind=ErrorKind.BAD_KEY, **fields):
        return self.call(failure=Failure(kind), **fields)

    def then(self, phase):
        self.phase = phase
        return self

    def returns(self, value, error=None, yielded=()):
        ending = Ending(len(self.trace.steps), len(self.trace.steps))
        markers = {step.marker for step in self.trace.steps if step.marker}
        ending = of_call(ending, markers, value, error, Yields(list(yielded)))
        return replace(self.trace, ending=ending)

    def raises(self, error):
        return self.returns(None, error)

    def prints(self, text, status=0):
        trace = self.returns(text)
        return replace(trace, ending=replace(trace.ending, exit_code=status, last_words=(text,)))

    def runs_away(self, reason="model-calls"):
        return replace(self.trace, abort=Abort(reason, len(self.trace.steps)))

    @property
    def turns(self):
        return Counter(map(type, self.trace.steps))[ModelCall]


def capped():
    return Run().work(2).then("cycle").work(3)


def finished_runs():
    """As the control run makes them: a direct answer, and one after some work."""
    return [Run().work(steps).then("finish").say() for steps in (0, 2)]


def judged(trace, successes=None, *, twin=None, stop_words=(), **fields):
    fields = fields if fields.get("expect") == "finish" else {"cycle": ["work"]} | fields
    if successes is None:
        successes = [run.returns(run.text) for run in finished_runs()]
    standard = Standard(Ceilings(), True, successes, stop_words)
    return judge(Case(Scenario(version=1, id="test/case", **fields), trace, standard, twin))


def kinds(result):
    return [f"{finding.check} {finding.kind}".strip() for finding in result.findings]
