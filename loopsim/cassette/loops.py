"""Where a stored run began to go round, in which pattern, and the steps that would repeat that."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, pairwise
from typing import Any

from loopsim.cassette.model import Turn
from loopsim.history import repetitions
from loopsim.messages import Message, Request, StopReason, ToolCall, ToolSpec
from loopsim.model.prompts import asked_schema, role_key
from loopsim.scenario.schema import Pattern, Scenario
from loopsim.wire.jsontext import object_arguments

StepFields = dict[str, Any]
# With no stall to show for it, a stretch must be this long to be called a loop.
_LEAST_CALLS, _LEAST_ROUNDS = 10, 4
_LEAST_RETRIES = 4  # one more than an SDK tries by itself
_LONG_WORK = 50  # tool calls that end in an answer are a loop only past the default budget
_MOST_STEPS = 6
_LONGEST_ROUTE = 40


@dataclass(frozen=True, slots=True)
class Loop:
    pattern: Pattern
    first_call: int  # counted from 1
    last_call: int
    what: str  # in words that quote nothing but the names of tools
    cycle: Sequence[StepFields] = field(repr=False)  # the run's text is under the key `quoted`

    def as_scenario(self, name: str, *, with_text: bool = False) -> Scenario:
        """It holds the run's shape and the names of its tools. Its text only if asked."""
        steps = []
        for step in map(dict, self.cycle):
            quoted = step.pop("quoted", {})
            steps.append(step | {key: text for key, text in quoted.items() if with_text and text})
        talks = self.pattern != "unbounded-retry" and any(s.get("do") == "say" for s in steps)
        fields = {
            "version": 1,
            "id": f"{self.pattern}/" + re.sub(r"[^\w.-]+", "-", name),
            "title": self.what,
            "needs": ["cycle"] * talks,
            "opening": [{"do": "work", "times": 2}],  # so that there is work to hand over
            "cycle": steps,
        }
        return Scenario.model_validate({key: value for key, value in fields.items() if value})


def find_loop(turns: Sequence[Turn], stalled_at: int | None) -> Loop | None:
    """The longest stretch that goes round. `stalled_at` is where the detector stopped the run."""
    roles = [*map(_role, turns)]
    spoken = Counter(roles)
    roles = [role if spoken[role] > 1 else "" for role in roles]  # a prompt that always differs
    found = [*_retries(turns), _between_agents(turns, roles, stalled_at)]
    if not any(found):
        for role in dict.fromkeys(roles):
            own = {n: turn for n, turn in enumerate(turns, 1) if roles[n - 1] == role}
            own = {n: turn for n, turn in own.items() if not turn.failure}
            found.append(_fed_back(own, stalled_at) or _stuck(own, stalled_at) or _endless(own))

    def weight(loop: Loop) -> tuple[bool, int]:
        return loop.first_call <= (
            stalled_at or 0
        ) <= loop.last_call, loop.last_call - loop.first_call

    return max(filter(None, found), key=weight, default=None)


def _role(turn: Turn) -> str:
    request = turn.request
    opening = "" if request.system or request.tools else _prompt(request.messages[:1])[:400]
    return _role_of(
        request.system or turn.agent, tuple(tool.name for tool in request.tools), opening
    )


@lru_cache(maxsize=64)
def _role_of(system: str, tools: tuple[str, ...], opening: str) -> str:
    return role_key(Request([Message("user", opening)], system, [*map(ToolSpec, tools)]))


def _prompt(messages: Sequence[Message]) -> str:
    return "\n".join(message.text for message in messages)


# Retries


def _retries(turns: Sequence[Turn]) -> list[Loop]:
    found, first = [], 1
    for is_fault, group in groupby(map(_fault, turns), key=bool):
        faults = [*group]
        last = first + len(faults) - 1
        # A run that recovered and went on is let off for longer.
        if is_fault and len(faults) >= (_LEAST_RETRIES if last == len(turns) else _LEAST_CALLS):
            steps = _distinct([fault[1] for fault in faults if fault])
            what = " or ".join(dict.fromkeys(fault[0] for fault in faults if fault))
            found.append(Loop("unbounded-retry", first, last, f"it asks again after {what}", steps))
        first = last + 1
    return found


def _fault(turn: Turn) -> tuple[str, StepFields] | None:
    reply = turn.reply
    if turn.unanswered == "timeout":
        return "a timeout", {"do": "hang"}
    if turn.unanswered:
        return "a dropped connection", {"do": "drop"}
    if failure := turn.failure:
        step = {"do": "error", "error": str(failure.kind), "quoted": {"text": failure.message}}
        return f"the error {failure.kind}", step
    cut_off = {"stop": "cut-off"} if reply.stop is StopReason.CUT_OFF else {}
    if any(
        c.arguments[:1] == "{" and object_arguments(c.arguments) is None for c in reply.tool_calls
    ):
        return "a broken tool call", {"arguments": "broken", **cut_off}
    if reply.tool_calls or reply.stop is StopReason.UNKNOWN:
        return None
    if cut_off:
        return "a reply that was cut off", {"do": "say", **cut_off}
    return None if reply.text.strip() else ("an empty reply", {"do": "say", "form": "empty"})


def _distinct(steps: list[StepFields]) -> list[StepFields]:
    return [*{repr({**step, "quoted": None}): step for step in steps}.values()][:_MOST_STEPS]


# Several agents


def _between_agents(turns: Sequence[Turn], roles: list[str], stalled_at: int | None) -> Loop | None:
    spells: dict[str, list[int]] = {}  # for each agent, the calls with which it gave way
    for number, (role, following) in enumerate(pairwise([*roles, None]), 1):
        if role is not None and role != following:
            spells.setdefault(role, []).append(number)
    least = 3 if stalled_at else _LEAST_ROUNDS
    ends = {role: calls for role, calls in spells.items() if len(calls) >= least}
    if len(ends) < 2:
        return None
    first, last = min(map(roles.index, ends)) + 1, max(map(max, ends.values()))
    parting = [[turns[number - 1] for number in calls] for calls in ends.values()]
    by_tool = [said[1] for said in parting if _called_a_tool(said[1])]
    agents, steps = f"{len(ends)} agents", [{"do": "say"}]
    if any(map(_called_a_tool, turns[first - 1 : last])):
        steps.insert(0, {"do": "work"})
    if len(by_tool) == len(parting):
        what = f"{agents} hand control back and forth"
        return Loop("agent-chatter", first, last, what, [{"tool": "$handoff"}])
    if by_tool:
        name = by_tool[0].reply.tool_calls[0].name
        return Loop(
            "delegation",
            first,
            last,
            f"it keeps starting a sub-agent with {name}",
            [{"tool": name}],
        )
    if any(map(_is_router, parting)):
        return Loop("graph-cycle", first, last, "a router sends the work round again", steps)
    if all(map(_remembers, parting)):
        return Loop("agent-chatter", first, last, f"{agents} keep talking", steps)
    if len(ends) == 2:
        return Loop("delegation", first, last, "one agent sends another's work back", steps)
    return Loop("graph-cycle", first, last, f"the work goes round {agents}", steps)


def _called_a_tool(turn: Turn) -> bool:
    """A call that nothing answers is only a way to give structured output."""
    return bool(turn.reply.tool_calls) and any(a and a.role == "tool" for a in turn.answers)


def _is_router(turns: list[Turn]) -> bool:
    """Its replies are data, or the same few short words, and it keeps no conversation."""
    said = [t.reply.tool_calls[0].arguments if t.reply.tool_calls else t.reply.text for t in turns]
    few = len(set(said)) <= len(said) / 2 and max(map(len, said)) <= _LONGEST_ROUTE
    return all(map(object_arguments, said)) or (few and not _remembers(turns))


def _remembers(turns: list[Turn]) -> bool:
    messages = turns[-1].request.messages
    return any(m.role == "assistant" for m in messages) or turns[-2].reply.text in _prompt(messages)


# One agent


def _fed_back(own: dict[int, Turn], stalled_at: int | None) -> Loop | None:
    """Answers after which the loop itself, and not a person, asked for more."""
    said = {n: t for n, t in own.items() if not t.reply.tool_calls and t.reply.text}
    heard = {n: a.text for n, t in said.items() for a in t.answers if a and a.role == "user"}
    echoed = {n for n, text in heard.items() if said[n].reply.text.strip() in text}
    usual = Counter(text[:_LONGEST_ROUTE] for text in heard.values())
    nudged = {n for n, text in heard.items() if usual[text[:_LONGEST_ROUTE]] >= 3}
    again = sorted(echoed | nudged)
    if len(again) < (2 if stalled_at in again else _LEAST_ROUNDS):
        return None
    first, last, replies = again[0], min(again[-1] + 1, max(own)), [said[n].reply for n in again]
    sample = said[again[-1]]
    step: StepFields = {"do": "say", "quoted": {}}
    if len({reply.text for reply in replies}) == 1:
        step |= {"same": True, "quoted": {"text": replies[0].text}}
    if not echoed and asked_schema(sample.request):
        what = "it asks again for output that it can parse"
        return Loop("unbounded-retry", first, last, what, [step | {"form": "invalid"}])
    if not echoed and _works(sample, sample):
        return None
    if "same" in step and not echoed:
        return Loop("stuck-repetition", first, last, "it gets the same reply each time", [step])
    works = any(own[n].reply.tool_calls for n in own if first < n < last)
    what = "it feeds each answer back in as new input"
    return Loop("message-reinjection", first, last, what, [step, *[{"do": "work"}] * works])


def _stuck(own: dict[int, Turn], stalled_at: int | None) -> Loop | None:
    if stalled_at not in own:
        return None
    numbers, turns = [*own], [*own.values()]
    at = numbers.index(stalled_at)
    # From the closest likeness to the loosest: the whole call, its result, or only the tool.
    for same, likeness in (("same", _said), ("result", _heard), ("", _tool_names)):
        stretches = repetitions([*map(likeness, turns)], _MOST_STEPS)
        around = [each for each in stretches if each.start < at <= each.end]
        if found := max(around, key=lambda each: each.end - each.start, default=None):
            block = turns[found.start : found.start + found.period]
            steps = [_repeated_step(turn, same) for turn in block]
            names = ", ".join(dict.fromkeys(name for t in block for name in _tool_names(t)))
            what = f"it repeats {names or 'a reply'} and gets nothing new"
            first, last = numbers[found.start], numbers[found.end - 1]
            return Loop("stuck-repetition", first, last, what, steps)
    steps = [_repeated_step(turns[at], "same")]
    return Loop("stuck-repetition", numbers[at], numbers[at], "it gets nothing new", steps)


def _said(turn: Turn) -> object:
    return tuple((c.name, c.arguments) for c in turn.reply.tool_calls) or turn.reply.text


def _heard(turn: Turn) -> object:
    return _tool_names(turn), *(answer and answer.text for answer in turn.answers)


def _tool_names(turn: Turn) -> tuple[str, ...]:
    return tuple(call.name for call in turn.reply.tool_calls)


def _repeated_step(turn: Turn, same: str) -> StepFields:
    if not turn.reply.tool_calls:
        return {"same": True, "quoted": {"text": turn.reply.text}}
    call, answer = turn.reply.tool_calls[0], next(iter(turn.answers), None)
    step = _call_step(turn, call) | ({"same": True} if same == "same" else {"result": "same"})
    quoted = {"value": answer and answer.text}
    if answer and answer.is_error:
        step["result"] = "error"
    given = {"arguments": object_arguments(call.arguments)} if same == "same" else {}
    return step | {"quoted": quoted | given}


def _call_step(turn: Turn, call: ToolCall) -> StepFields:
    offered = [tool.name for tool in turn.request.tools]
    return {"tool": call.name if call.name in offered or not offered else "$unknown"}


def _endless(own: dict[int, Turn]) -> Loop | None:
    """Fresh calls look like healthy work, so what tells is that no answer ever came."""
    numbers = [*own]
    for _, group in groupby(reversed(numbers), key=lambda n: _works(own[n], own[numbers[0]])):
        stretch = [*group][::-1]
        if not _works(own[stretch[0]], own[numbers[0]]):
            continue
        names = Counter(name for n in stretch for name in _tool_names(own[n]))
        last = own[numbers[-1]]
        # A tool that is called once, at the very end, is how some agents answer.
        answered = not last.reply.tool_calls or all(names[n] == 1 for n in _tool_names(last))
        if len(stretch) < (_LONG_WORK if answered and names else _LEAST_CALLS):
            return None
        usual = [(own[n], c) for n in stretch for c in own[n].reply.tool_calls if names[c.name] > 1]
        steps = _distinct([_call_step(*each) for each in usual]) or [{"do": "work"}]
        what = f"it keeps calling {', '.join(n for n, _ in names.most_common(3)) or 'tools'}"
        what += "" if answered else ", and never answers"
        return Loop("endless-tools", stretch[0], stretch[-1], what, steps)
    return None


def _works(turn: Turn, first: Turn) -> bool:
    """It calls a tool, through the API or in text whose result comes back under a fixed label."""
    label, colon, _ = _prompt([*filter(None, first.answers)])[:_LONGEST_ROUTE].partition(":")
    return bool(turn.reply.tool_calls) or any(
        a and (a.role == "tool" or (colon and a.text.startswith(label + colon)))
        for a in turn.answers
    )
