"""From a run in which a tool's own code was watched, the ways to fake it that are worth trying."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from loopsim.contract import Faking, ToolKind, ToolStatus
from loopsim.engine.tools import Receiver, arguments_of, plain_words
from loopsim.messages import ToolCall, ToolSpec
from loopsim.model.instances import properties_of, required_of
from loopsim.trace import ModelCall, ToolRun, Trace

_MOST_RECEIVERS = 3
_MOST_CHOICES = 2
_QUOTED = re.compile(r"""[`'"]([\w-]+)[`'"]|^\s*[-*] ([\w-]+):""", re.MULTILINE)


@dataclass(frozen=True)
class Visit:
    """A run in which the model called one tool, and then finished."""

    tool: str
    trace: Trace
    regulars: frozenset[str] = frozenset()  # the agents that are asked even if no tool is called

    @property
    def was_called(self) -> bool:
        return any(self.tool in call.tools for call in self.trace.model_calls)

    @property
    def later(self) -> list[ModelCall]:
        calls = self.trace.model_calls
        asked = next((n for n, call in enumerate(calls) if self.tool in call.tools), len(calls))
        later = calls[asked + 1 :]
        if not any(call.role == calls[asked].role for call in later):
            return later
        # A request on the side, as for a title, is no answer to the call and is not made by it.
        aside = self.regulars - {calls[asked].role}
        return [call for call in later if call.role not in aside or self._is_inside(call)]

    def _is_inside(self, call: ModelCall) -> bool:
        return self.tool in (frame.function for frame in call.stack)

    @property
    def runs(self) -> list[ToolRun]:
        return [run for run in self.trace.tool_runs if run.name == self.tool]

    @property
    def result(self) -> str:
        """What the loop made of the call: what it told the model, or else what it raised."""
        told = [run.result for run in self.runs if run.real] or [c.heard for c in self.later]
        return told[0] if told else self.trace.ending.message if self.trace.ending else ""

    @property
    def raised(self) -> str | None:
        """The exception with which the loop ended, straight after the call."""
        return self.trace.ending.exception if self.trace.ending and not self.later else None

    @property
    def calls_a_model(self) -> bool:
        came_back = any(run.real for run in self.runs)
        # Where the tool's result ends the run, only the stack shows that the tool made the call.
        return any(c.nested and (came_back or self._is_inside(c)) for c in self.later[:1])

    @property
    def receivers(self) -> list[Receiver]:
        return list(self.trace.noted.get("receivers", ()))


def ways_to_try(status: ToolStatus, watched: Visit | None) -> Iterator[Faking]:
    """Those that keep the most of the user's code come first."""
    has_body = status.kind is ToolKind.FAKE
    producers = _producers(watched) if watched else []
    if watched and any(not run.real for run in watched.runs):
        loose = not watched.trace.noted.get("effect_held")
        yield Faking("effect", any_effect=loose)
        yield Faking("effect", any_effect=loose, pliant=True)
        if has_body and not loose:
            yield Faking("result", pliant=True)
    if watched and _was_resumed(watched):
        yield Faking("result", None if has_body else next(iter(producers), None))
    if has_body:
        if status.has_guards and producers and producers[0] not in status.bodies:
            yield from (Faking("body", inner) for inner in _inside(status, watched, producers))
        yield from _at(None, own_code=status.may_run and status.has_code)
    if status.may_run:
        for function in producers[:_MOST_RECEIVERS]:
            yield from _at(function, own_code=True)


def better_arguments(watched: Visit, tool: ToolSpec) -> Iterator[dict[str, Any]]:
    """Changes that the tool's own answer suggests. None stands for leaving an argument out."""
    arguments = arguments_of(
        ToolCall("", tool.name, watched.runs[0].arguments if watched.runs else "")
    )
    answer = watched.result.partition("\n\n")[0]
    echoed = [name for name, value in arguments.items() if type(value) is str and value in answer]
    if len(echoed) == 1 and len(arguments) > 1:  # it may want one of a few names there
        offered = ("".join(each) for each in _QUOTED.findall(f"{answer}\n{tool.description}"))
        wanted = [word for word in dict.fromkeys(offered) if word not in arguments]
        yield from ({echoed[0]: word} for word in wanted[:_MOST_CHOICES])
    optional = [n for n in properties_of(tool.parameters) if n not in required_of(tool.parameters)]
    if named := [name for name in optional if re.search(rf"\b{re.escape(name)}\b", answer)]:
        if named[0] in arguments:
            yield dict.fromkeys(name for name in optional[1:] if name in arguments)
        else:
            yield dict.fromkeys(named, "Look into it.")


def _at(function: str | None, *, own_code: bool) -> Iterator[Faking]:
    yield Faking("body", function)
    if own_code:
        yield Faking("result", function)
    yield Faking("body", function, pliant=True)


def _producers(watched: Visit) -> list[str]:
    """The functions that were handed the arguments and made the result, innermost first."""
    result = plain_words(watched.result)
    given = plain_words(" ".join(run.arguments for run in watched.runs))

    def made_it(receiver: Receiver) -> bool:
        words = plain_words(receiver.returned)
        words = words[: words.rindex(" ", 0, -1) + 1] if words.count(" ") > 4 else words  # cut off
        return receiver.raised or (not words.isspace() and words in result and words not in given)

    # What is running when the model is asked is the loop, however well it fits.
    loop = {frame.function for call in watched.trace.model_calls for frame in call.stack}
    names = dict.fromkeys(each.function for each in watched.receivers if made_it(each))
    return [name for name in names if re.split("[.:]", name)[-1] not in loop]


def _inside(status: ToolStatus, watched: Visit | None, producers: list[str]) -> list[str]:
    """The first of them, if it ended while the tool's known body was still running."""
    order = [each.function for each in watched.receivers] if watched else []
    return producers[:1] if set(order[order.index(producers[0]) :]) & set(status.bodies) else []


def _was_resumed(watched: Visit) -> bool:
    """Whether the tool broke off and was then run to its end, as when it waits for approval."""
    broke_off: set[str] = set()
    for each in watched.receivers:
        if each.raised:
            broke_off.add(each.function)
        elif each.function in broke_off:
            return True
    return False
