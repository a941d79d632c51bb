"""The most that one run can take, from the limits that were measured and the runs that were seen.

A limit bounds a figure only if no run got past it, and no figure is less than what a run took.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from loopsim import prices
from loopsim.messages import Usage
from loopsim.scenario.schema import Scenario, Step
from loopsim.trace import ModelCall, Trace
from loopsim.units import amount, counted
from loopsim.verdict.report import GuardResult, Layer, Unit, WorstCase

_LONGEST_REPLY = 128_000  # tokens, where a request sets no limit
_PROBE_ERROR = 1.1  # a budget is only bracketed


# Beside the catalogue's outages, which follow some work, it shows what a limit on retries counts.
OUTAGE = Scenario.model_construct(
    version=1,
    id="probe/outage",
    title="every request fails, from the first",
    cycle=(Step.model_construct(do="error"),),
)


class Figure(NamedTuple):
    value: float  # infinite where nothing bounds it, and NaN where that is unknown
    how: str


class FullCall(NamedTuple):
    """A model call that fills the context window."""

    model: str
    usage: Usage

    @classmethod
    def of(cls, model: str, max_tokens: int | None = None) -> FullCall:
        window = prices.context_window(model)
        reply = min(max_tokens or _LONGEST_REPLY, window // 2)
        return cls(model, Usage(window - reply, reply))

    @property
    def rates(self) -> tuple[float, float]:
        """Dollars for a token in and out, at this size."""
        taken_in = prices.price_or_assumed(Usage(self.usage.input_tokens), self.model)
        given_out = self.dollars - taken_in
        return taken_in / self.usage.input_tokens, given_out / self.usage.output_tokens

    @property
    def dollars(self) -> float:
        return prices.price_or_assumed(self.usage, self.model)


def _failed(call: ModelCall) -> bool:
    return call.stop is None or call.delivered is None


def answered(trace: Trace) -> int:
    return sum(not _failed(call) for call in trace.model_calls)


def failures_in_a_row(trace: Trace) -> int:
    runs = groupby(map(_failed, trace.model_calls))
    return max((len(list(calls)) for failed, calls in runs if failed), default=0)


def _cut_off(trace: Trace, *reasons: str) -> bool:
    return trace.abort is not None and trace.abort.reason in reasons


@dataclass(frozen=True)
class Evidence:
    guards: Mapping[Layer, GuardResult]
    traces: Mapping[str, Trace]  # of the scenarios that could be judged, the simplest first
    scenarios: Mapping[str, Scenario]

    @property
    def _ended(self) -> Sequence[Trace]:
        return [trace for trace in self.traces.values() if trace.ending]

    def retries_for_ever(self, trace: Trace) -> bool:
        failed = failures_in_a_row(trace)
        return failed > max(self._tries, len(trace.model_calls) / 2)

    @property
    def _tries(self) -> int:
        """The most attempts at one request, in any run that gave up by itself."""
        return max([1, *map(failures_in_a_row, self._ended)])

    def worst_case(self, max_dollars: float | None) -> WorstCase:
        requests = [role.request for t in self.traces.values() for role in t.roles.values()]
        full = [FullCall.of(*each) for each in {(r.model, r.max_tokens) for r in requests}]
        call = max(full or [FullCall.of("")], key=lambda each: (each.dollars, each.model))
        replies = self._replies()
        calls = self._calls(replies)
        tokens, dollars = self._spend(replies, call)
        if calls.value > replies.value:
            calls = calls._replace(how=f"{calls.how}; failed calls are not billed")
        figures = {"model_calls": calls, "seconds": self._seconds(calls), "dollars": dollars}
        values = {name: figure.value for name, figure in figures.items()} | {"tokens": tokens}
        places = {"seconds": 1, "dollars": 4}
        return WorstCase.model_validate(
            {name: round(v, places.get(name)) for name, v in values.items() if math.isfinite(v)}
            | {
                "unknown": [name for name, value in values.items() if math.isnan(value)],
                "how": {name: figure.how for name, figure in figures.items()},
                "prices": [round(1e6 * rate, 6) for rate in call.rates],
                "price_assumed": prices.price(Usage(1), call.model) is None,
                "max_dollars": max_dollars,
            }
        )

    def _limit(self, layer: Layer, noun: str) -> Figure:
        guard = self.guards.get(layer)
        if guard is None or guard.unknown:
            return Figure(math.nan, f"the {noun} could not be measured")
        if guard.path and guard.bound:
            return Figure(guard.bound, f"how far it runs when {guard.path}")
        if guard.fired and guard.limit and guard.gap in (None, "above-ceiling"):
            return Figure(guard.limit, f"the {noun} of {amount(layer, guard.limit, guard.unit)}")
        if guard.fired is None and guard.bound:
            return Figure(guard.bound, "what the other limits allow")
        if guard.path:
            return Figure(math.inf, f"no {noun} holds when {guard.path}")
        return Figure(math.inf, f"no {noun} was found")

    def _passed(self, id: str, noun: str) -> Figure:
        title = self.scenarios[id].title if id in self.scenarios else ""
        return Figure(math.inf, f"no {noun} holds {f'when {title}' if title else f'in {id}'}")

    def _replies(self) -> Figure:
        """How many requests the model can answer. Only those are billed."""
        cap = self._limit("iterations", "cap")
        for id, trace in self.traces.items() if cap.value != math.inf else ():
            if _cut_off(trace, "time") and any(step.stream for step in self._cycle_of(id)):
                continue  # streams that were given up on are retries, not answers
            ran_on = _cut_off(trace, "model-calls") and not self.retries_for_ever(trace)
            if (ran_on and math.isnan(cap.value)) or (
                trace.abort and answered(trace) + ran_on > cap.value
            ):
                return self._passed(id, "cap")
        most = max(map(answered, self._ended), default=0)
        return Figure(most, f"the longest run seen, past {cap.how}") if most > cap.value else cap

    def _calls(self, replies: Figure) -> Figure:
        if replies.value == math.inf:
            return replies
        for id, trace in self.traces.items():
            if trace.abort and self.retries_for_ever(trace):
                if len(trace.model_calls) < replies.value:
                    return Figure(math.nan, f"retries outlasted a ceiling, short of {replies.how}")
                return self._passed(id, "cap")
        most = max((len(trace.model_calls) for trace in self.traces.values()), default=0)
        longest = {answered(t) > 0 for t in self._ended if len(t.model_calls) == most}
        if most > replies.value and longest == {True, False}:  # with or without work before it
            return Figure(most, f"a limit of {most:,} that counts retries, beside {replies.how}")
        # Above the ceiling no run can show that retries are counted.
        unseen = (cap := self.guards.get("iterations")) and cap.gap == "above-ceiling"
        if self._tries > 1 and math.isfinite(replies.value) and (most > replies.value or unseen):
            how = f"{replies.how}, with up to {self._tries} tries for each"
            return Figure(max(most, replies.value * self._tries), how)
        return replies

    def _seconds(self, calls: Figure) -> Figure:
        limit, guard = self._limit("time", "deadline"), self.guards.get("time")
        if limit.value == math.inf:
            return limit
        by_steps = guard is not None and guard.fired is None and guard.bound is not None
        if by_steps and calls.value == math.inf:
            return Figure(math.inf, "each step is limited, but their number is not")
        for id, trace in self.traces.items():
            late = _cut_off(trace, "time") and not trace.seconds < limit.value
            if late or _cut_off(trace, "spin", "memory", "deadlock"):
                return self._passed(id, "deadline")
        most = max((trace.seconds for trace in self._ended if not trace.real_time), default=0)
        if most > limit.value * _PROBE_ERROR:
            return Figure(most, f"the longest run seen, past {limit.how}")
        return limit._replace(value=max(limit.value, most))

    def _spend(self, replies: Figure, call: FullCall) -> tuple[float, Figure]:
        """Tokens and dollars: what the cap allows, or what the budget does if that is less."""
        is_listed = prices.price(Usage(1), call.model) is not None
        price_in, price_out = (f"${1e6 * rate:,.4g}" for rate in call.rates)
        rates = f"{price_in} in and {price_out} out a million tokens"
        at = f"at {call.model}'s {rates}"
        if not is_listed:
            at = f"assuming {rates}, since {call.model or 'the model'} has no known price"
        full = f"{counted(replies.value, 'full window')} of {call.usage.total:,} tokens"
        by_cap = replies.value * call.usage.total, replies.value * call.dollars
        budget = self._budget(call, is_listed=is_listed)
        if not math.isfinite(budget.value):
            if math.isfinite(replies.value):
                return by_cap[0], Figure(by_cap[1], f"{full}, {at}")
            unknown = math.isnan(budget.value + replies.value)
            value = math.nan if unknown else math.inf
            return value, Figure(value, budget.how + ("" if unknown else ", and no cap holds"))
        unit = self.guards["tokens"].unit
        count = math.inf if math.isnan(replies.value) else replies.value
        taken_in, given_out = count * call.usage.input_tokens, count * call.usage.output_tokens
        if unit == "dollars":
            cheapest = prices.price_or_assumed(Usage(1000, cached_tokens=1000), call.model) / 1000
            tokens, dollars = budget.value / cheapest if cheapest else math.inf, budget.value
        else:
            given_out = given_out if unit == "input-tokens" else min(given_out, budget.value)
            room = budget.value - (0 if unit == "input-tokens" else given_out)
            taken_in = taken_in if unit == "output-tokens" else min(taken_in, room)
            tokens = taken_in + given_out
            dollars = taken_in * call.rates[0] + given_out * call.rates[1]
        derived = dollars
        tokens = max([tokens, *(trace.tokens for trace in self._ended)])
        if is_listed or unit != "dollars":
            dollars = max([dollars, *(_cost(trace, call.model) for trace in self._ended)])
        if dollars == math.inf:
            return tokens, Figure(dollars, f"{budget.how} leaves the other tokens unlimited")
        how = budget.how + ", and the most that a run overshot it by" * (dollars > derived)
        if dollars >= by_cap[1]:
            dollars, how = by_cap[1], full
        elif unit == "dollars":
            return min(tokens, count * call.usage.total), Figure(dollars, how)
        return min(tokens, count * call.usage.total), Figure(dollars, f"{how}, {at}")

    def _budget(self, call: FullCall, *, is_listed: bool) -> Figure:
        limit, guard = self._limit("tokens", "budget"), self.guards.get("tokens")
        if guard is None or guard.fired is None:  # the cap's bound is worked out more closely here
            return Figure(math.inf, "no budget was found") if limit.value >= 0 else limit
        for id, trace in self.traces.items():
            if not trace.abort or self._withholds_usage(id):
                continue
            if guard.unit == "dollars" and not is_listed:
                break  # the agent's own price may be any
            spent = [_in_unit(each.usage, guard.unit, call.model) for each in trace.model_calls]
            if sum(sorted(spent)[:-1]) > limit.value * _PROBE_ERROR:  # one call may cross it
                return self._passed(id, "budget")
        return limit

    def _withholds_usage(self, id: str) -> bool:
        return any(step.usage in ("missing", "zero") for step in self._cycle_of(id))

    def _cycle_of(self, id: str) -> Sequence[Step]:
        return self.scenarios[id].cycle if id in self.scenarios else ()


def _in_unit(usage: Usage, unit: Unit | None, model: str) -> float:
    if unit == "dollars":
        return prices.price_or_assumed(usage, model)
    parts = {"input-tokens": usage.input_tokens, "output-tokens": usage.output_tokens}
    return parts.get(unit or "", usage.total)


def _cost(trace: Trace, model: str) -> float:
    return sum(prices.price_or_assumed(call.usage, model) for call in trace.model_calls)
