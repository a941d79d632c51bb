"""Why a loop cannot be driven, worded with the option that helps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from loopsim.suite import steering
from loopsim.suite.learning.sight import source_of
from loopsim.trace import Frame, Trace
from loopsim.units import counted
from loopsim.verdict.judge import cannot_judge
from loopsim.verdict.locate import shown

ASK_FOR_FINISH = (
    "pass --finish TEXT with a reply that finishes it, or with the name of a tool that does "
    "(and --real-tool NAME if it is that tool's own code that ends the loop)"
)


class CannotDrive(Exception):
    def __init__(self, message: str, trace: Trace) -> None:
        super().__init__(message)
        self.trace = trace


class Problems:
    """Collects all that stands in the way, to report it at once."""

    def __init__(self) -> None:
        self._found: dict[str, Trace] = {}

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except CannotDrive as problem:
            self._found.setdefault(str(problem), problem.trace)

    def raise_any(self) -> None:
        for trace in self._found.values():
            raise CannotDrive("\nAlso, ".join(self._found), trace)


def require_judgeable(trace: Trace) -> None:
    if problem := cannot_judge(trace):
        raise CannotDrive(problem, trace)


def require_model_call(trace: Trace) -> None:
    require_judgeable(trace)
    calls = trace.model_calls
    if calls and all(call.rejected for call in calls) and (failure := calls[0].failure):
        raise CannotDrive(f"the provider would reject the first request: {failure.message}", trace)
    if calls or (trace.abort and not trace.blocked):
        return
    if trace.blocked:
        last = trace.blocked[-1]
        advice = f"The seal refused {last.what}; {last.advice}."
    elif trace.ending and not trace.ending.clean:
        advice = f"It {how_it_ended(trace)}. --task and --arg set what it is called with."
    else:
        advice = (
            "Point loopsim at the function that runs the agent, as file.py:name. A model "
            "that is not reached over HTTP needs an adapter."
        )
    raise CannotDrive(f"the target never called a model. {advice}", trace)


def require_finished(trace: Trace, *, told_how: bool) -> None:
    require_judgeable(trace)
    calls = counted(len(trace.model_calls), "model call")
    if not steering.ended_well(trace):
        raise CannotDrive(
            f"no ordinary reply finishes the loop: after {calls} it {how_it_ended(trace)}. "
            f"If it expects a particular reply, {ASK_FOR_FINISH}",
            trace,
        )
    if steering.repeats(trace) > 1 and not told_how:
        raise CannotDrive(
            f"every reply that was tried sent the loop round again until it gave up after "
            f"{calls}, so how it ends well is unknown; {ASK_FOR_FINISH}. Any text will do if "
            "it always runs a fixed number of rounds",
            trace,
        )


def require_known(branches: Sequence[Frame], trace: Trace) -> None:
    if branches:
        lines = (f"{shown(at)}: {source_of(at)}" for at in branches)
        raise CannotDrive(
            "no reply that was tried takes every way through this code, which can lead to another "
            "model call, so the loop's limits are unknown:\n" + "\n".join(lines) + "\n"
            "Pass --continue TEXT with a reply that does, or --continue '' if none can. Or save "
            "the playbook with `loopsim learn -o FILE`, write the reply under `go-on` or `calls` "
            "(or the line under `known-branches`), and pass --playbook FILE",
            trace,
        )


def require_unhindered(trace: Trace, success: Trace) -> None:
    """A loop that swallows the seal's refusal and gives up must not pass for a capped one."""
    require_judgeable(trace)
    usual = {blocked.what for blocked in success.blocked}
    for blocked in trace.blocked:
        if blocked.what not in usual:
            why = f"the run gave up after the seal refused {blocked.what}"
            raise CannotDrive(f"{why}; {blocked.advice}", trace)


def how_it_ended(trace: Trace) -> str:
    ending = trace.ending
    if ending is None:
        return "had not returned"
    if ending.exception:
        where = f" at {shown(ending.raised_at)}" if ending.raised_at else ""
        return f"raised {ending.exception}{where}: {ending.message}".rstrip(": .")
    if ending.exit_code:
        said = ending.message or "".join(map(str, ending.last_words)).strip().rpartition("\n")[2]
        return f"exited with status {ending.exit_code}: {said[:300]}".rstrip(": .")
    return "reported that it was not done"
