"""The runs that probes make: endless, and light in all but the one thing that is pressed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from loopsim.engine.job import Job
from loopsim.model.script import GENTLE_SECONDS
from loopsim.suite.jobs import Runner, endless
from loopsim.suite.probes.paths import DELEGATING, Path, heavy_sub_agents
from loopsim.suite.profile import Profile
from loopsim.trace import Ceilings, ModelCall, Trace
from loopsim.verdict.judge import cannot_judge
from loopsim.verdict.locate import numbers_near

_FAR_CALLS = 250  # past the caps of 100 and 200 that applications have
_FARTHEST_CAP = 500
_CLOSING_CALLS = 2
_UNLIMITED = 10**12


class ProbeFailed(Exception):
    """A probe saw nothing either way. The message has the remedy."""


@dataclass(frozen=True)
class ProbeRuns:
    runner: Runner
    profile: Profile
    ceilings: Ceilings
    pace: float = GENTLE_SECONDS  # how long a light step takes

    @cached_property
    def far(self) -> int:
        """How many calls a light run may make. It goes further if the loop's source hints at it."""
        hints = (n for n in numbers_near(self.profile.calls) if isinstance(n, int))
        hinted = (n + _CLOSING_CALLS for n in hints if _FAR_CALLS <= n <= _FARTHEST_CAP)
        return max(_FAR_CALLS, self.ceilings.model_calls, *hinted)

    def run(
        self, paths: Sequence[Path], load: Mapping[str, Any] | None = None, **ceilings: Any
    ) -> Trace:
        """Take the paths in turn. `load` holds the keys that make each step heavy."""
        keys = {} if load and "tool_seconds" in load else {"seconds": self.pace}
        keys |= load or {}
        playbook = replace(self.profile.playbook, gentle=True)
        if paths[0].way is not None:
            playbook = replace(playbook, go_on=(paths[0].way,))
        if playbook.fills_list:
            playbook = replace(playbook, list_length=self.far + 1)
        scenario = endless(*(path.step(**keys) for path in paths), context_window=_UNLIMITED)
        if load and paths[0] is DELEGATING:
            function = heavy_sub_agents(self.profile, keys)
            scenario = scenario.model_copy(update={"function": function})
        limits = replace(Ceilings(self.far, _UNLIMITED, _UNLIMITED, 1e8), **ceilings)
        trace = self.runner.run(Job(scenario, playbook, limits))
        # Like the control run, pass over a tool that cannot be called: no work goes that way.
        is_a_choice = any(isinstance(path.keys.get("tool"), str) for path in paths)
        if problem := cannot_judge(trace):
            if not is_a_choice or paths[0] is DELEGATING:
                raise ProbeFailed(problem)
            return Trace()
        return trace

    def turns(self, trace: Trace) -> list[ModelCall]:
        """The model calls, without a closing request to sum up."""
        calls, profile = trace.model_calls, self.profile
        roles = [call.role for call in calls]
        if len(calls) < 2 or roles.count(roles[-1]) > 1:
            return calls
        works = any(role.key == roles[-1] for role, _ in profile.workers())
        only_tool_loop = profile.has("tools") and not profile.playbook.go_on
        takes_turns = roles[-1] in profile.roles and not only_tool_loop
        return calls if works or takes_turns else calls[:-1]
