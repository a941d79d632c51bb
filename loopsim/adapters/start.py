"""Works out how to call a target: as a plain callable, a framework's object or an adapter."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from inspect import Parameter
from typing import Any

from loopsim.adapters.frameworks import TASK_NAMES, Framework, Launch, Recovery, framework_of
from loopsim.contract import Model, Tools
from loopsim.errors import UsageError, did_you_mean


class Starter:
    """Raises `UsageError` at once if the target cannot be called."""

    def __init__(self, launch: Launch, model: Model, tools: Tools) -> None:
        self._launch = launch
        self.framework: Framework | None = framework_of(launch.target)
        self.function: Callable[..., Any] | None = None
        if self.framework is None:
            self.function = _callable_of(launch.target)
            self._args, self._options = _bind(self.function, launch, model, tools)

    def start(self) -> Any:
        """A value, an awaitable, or a generator of either kind."""
        if self.function is None:
            assert self.framework
            return self.framework.start(self._launch)
        result = self.function(*self._args, **self._options)
        if self._args or self._options.keys() - self._launch.arguments.keys():
            return result  # it was given the task, so it is no factory
        return self._await_agent(result) if inspect.isawaitable(result) else self._run_agent(result)

    def _run_agent(self, made: Any) -> Any:
        """Start what a factory has made. Anything else is the run's own result."""
        if (framework := framework_of(made)) is None:
            return made
        self.framework, self._launch = framework, Launch(made, self._launch.task, {})
        return framework.start(self._launch)

    async def _await_agent(self, making: Awaitable[Any]) -> Any:
        return self._run_agent(await making)

    def recover(self, error: BaseException | None) -> Recovery | None:
        return self.framework.recover(self._launch, error) if self.framework else None


def _callable_of(target: Any) -> Callable[..., Any]:
    if inspect.isclass(target):
        if not hasattr(target, "run") and "__call__" not in dir(target):
            raise UsageError(f"The class {target.__name__} has no run method to start it with.")
        if needed := _required(inspect.signature(target).parameters.values()):
            raise UsageError(
                f"{target.__name__}() needs {', '.join(needed)}. "
                "Point loopsim at an instance, or at a function that makes one and runs it."
            )
        target = target()
    function: Callable[..., Any] = (
        target if inspect.isroutine(target) else getattr(target, "run", target)
    )
    if not callable(function):
        raise UsageError(
            f"The target is a {type(target).__name__}, which loopsim cannot start. "
            "Point it at a function that takes the task text and runs your agent."
        )
    return function


def _required(parameters: Any) -> list[str]:
    variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return [p.name for p in parameters if p.default is p.empty and p.kind not in variadic]


def _bind(
    function: Callable[..., Any], launch: Launch, model: Model, tools: Tools
) -> tuple[list[Any], dict[str, Any]]:
    parameters = inspect.signature(function).parameters
    name = getattr(function, "__name__", type(function).__name__)
    options = dict(launch.arguments)
    if not any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values()):
        for unknown in options.keys() - parameters.keys():
            hint = did_you_mean(unknown, parameters)
            raise UsageError(f"--arg {unknown}: {name}() has no such parameter.{hint}")
    free = [p for p in parameters.values() if p.name not in options]
    if _required(free)[1:] == ["model", "tools"]:
        options |= {"model": model, "tools": tools}
    taker = _task_parameter(free)
    args = []
    if taker and taker.kind is not Parameter.KEYWORD_ONLY and taker.name == next(iter(parameters)):
        args.append(launch.task)
    elif taker and taker.kind is not Parameter.VAR_POSITIONAL:
        options[taker.name] = launch.task
    if missing := _required(p for p in free if p is not taker and p.name not in options):
        remedy = " ".join(f"--arg {each}=JSON" for each in missing)
        raise UsageError(
            f"{name}() needs more than the task text: {', '.join(missing)}. Pass {remedy}, "
            "or point loopsim at a function that supplies them."
        )
    return args, options


def _task_parameter(free: list[Parameter]) -> Parameter | None:
    required = _required(free)
    for parameter in free:
        if parameter.name in TASK_NAMES and (parameter.name in required or not required):
            return parameter
    first = free[0] if free else None
    takes_text = first and (first.default is first.empty or isinstance(first.default, str))
    if first and takes_text and first.kind is not Parameter.VAR_KEYWORD and first.name != "model":
        return first
    return None
