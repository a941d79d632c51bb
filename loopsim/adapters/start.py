"""Works out how to call a target: as a callable, a method, an endpoint or a framework's object."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from inspect import Parameter
from typing import Any

from loopsim.adapters import asgi
from loopsim.adapters.arguments import (
    UNKNOWN,
    as_task,
    is_required,
    made_up,
    parameters_of,
    takes_task,
)
from loopsim.adapters.frameworks import Framework, Launch, Recovery, framework_of
from loopsim.adapters.target import Method
from loopsim.contract import Model, Tools
from loopsim.errors import UsageError, did_you_mean

_STARTING_METHODS = ("run", "__call__", "chat", "invoke", "ask", "arun", "ainvoke")


class Starter:
    """Raises `UsageError` at once if the target cannot be called. It may be started many times."""

    def __init__(self, launch: Launch, model: Model, tools: Tools) -> None:
        self._launch = launch
        self.framework: Framework | None = framework_of(launch.target)
        self.function: Callable[..., Any] | None = None
        self._endpoint: asgi.Endpoint | None = None
        target = launch.target
        served = (target, launch.endpoint) if asgi.is_app(target) else asgi.served_at(target)
        if served:
            self._endpoint = asgi.Endpoint(*served, launch.task, launch.arguments)
            self.function = target if inspect.isfunction(target) else None
        elif launch.endpoint:
            raise UsageError("--endpoint needs an ASGI app as the target, such as main.py:app.")
        elif self.framework is None:
            self.function, given = _callable_of(target, launch.arguments)
            self._call = _Call(self.function, given)
            self._call.make_room_for_task(model, tools)
            self._call.require_the_rest()

    def start(self) -> Any:
        """A value, an awaitable, or a generator of either kind."""
        if self._endpoint:
            return self._endpoint.call()
        if self.framework:
            return self.framework.start(self._launch)
        result = self._call.make(self._launch.task)
        if self._call.taker:
            return result  # it was given the task, so it is no factory
        return self._await_agent(result) if inspect.isawaitable(result) else self._run_agent(result)

    def _run_agent(self, made: Any) -> Any:
        """Start what a factory has made. Anything else is the run's own result."""
        if (framework := framework_of(made)) is None:
            return made
        self.framework, self._launch = framework, replace(self._launch, target=made, arguments={})
        return framework.start(self._launch)

    async def _await_agent(self, making: Awaitable[Any]) -> Any:
        return self._run_agent(await making)

    def recover(self, error: BaseException | None) -> Recovery | None:
        return self.framework.recover(self._launch, error) if self.framework else None


class _Call:
    """A function or a class, and a value for each parameter that needs one."""

    def __init__(self, function: Callable[..., Any], given: Mapping[str, Any]) -> None:
        self._function = function
        self._name = getattr(function, "__name__", type(function).__name__)
        self._parameters = parameters_of(function)
        self._values = dict(given)
        self.taker: Parameter | None = None
        names = [parameter.name for parameter in self._parameters]
        if not any(p.kind is Parameter.VAR_KEYWORD for p in self._parameters):
            for unknown in given.keys() - names:
                hint = did_you_mean(unknown, names)
                raise UsageError(f"--arg {unknown}: {self._name}() has no such parameter.{hint}")

    def make_room_for_task(self, model: Model, tools: Tools) -> None:
        free = [p for p in self._parameters if p.name not in self._values]
        required = [p for p in free if is_required(p)]
        if [p.name for p in required[1:]] == ["model", "tools"]:
            self._values |= {"model": model, "tools": tools}
        named = sorted(filter(takes_task, required or free), key=lambda p: p.name == "messages")
        required = [p for p in required if p.annotation not in (int, float, bool)]
        unknown = [p for p in required if made_up(p, self._function) is UNKNOWN]
        # A record can always be made up, but it may be all that there is to hold the task.
        others = [p for p in required if p.annotation not in (str, UNKNOWN) or p.name == "history"]
        first = [
            p for p in free[:1] if p.kind is Parameter.VAR_POSITIONAL or type(p.default) is str
        ]
        takers = (*named, *unknown, *filter(takes_task, free), *others, *first, *required)
        self.taker = next((p for p in takers if p.name not in ("model", "client")), None)

    def require_the_rest(self) -> None:
        free = [p for p in self._parameters if p.name not in self._values and p is not self.taker]
        self._values |= {p.name: made_up(p, self._function) for p in free if is_required(p)}
        if missing := [name for name, value in self._values.items() if value is UNKNOWN]:
            remedy = " ".join(f"--arg {each}=JSON" for each in missing)
            raise UsageError(
                f"{self._name}() needs more than the task text: {', '.join(missing)}. Pass "
                f"{remedy}, or point loopsim at a function that supplies them."
            )

    def make(self, task: str = "") -> Any:
        values = dict(self._values)
        if self.taker:
            values[self.taker.name] = as_task(self.taker, task)
        leading = []
        for parameter in self._parameters:  # by position where possible, as decorators may need
            if parameter.name not in values or parameter.kind > Parameter.VAR_POSITIONAL:
                break
            leading.append(values.pop(parameter.name))
        return self._function(*leading, **values)


def _callable_of(
    target: Any, given: Mapping[str, Any]
) -> tuple[Callable[..., Any], Mapping[str, Any]]:
    """What to call with the task, and those of the arguments that no constructor has taken."""
    if inspect.isclass(target):
        target = Method(target, _starting_method(target))
    if isinstance(target, Method):
        kind, method = target.owner, getattr(target.owner, target.name)
        own = inspect.signature(kind).parameters.keys() - inspect.signature(method).parameters
        making = _Call(kind, {name: value for name, value in given.items() if name in own})
        making.require_the_rest()
        try:
            made = making.make()
        except Exception as error:
            raise UsageError(f"{kind.__name__}() raised {type(error).__name__}: {error}") from error
        return getattr(made, target.name), {n: v for n, v in given.items() if n not in own}
    if not inspect.isroutine(target):
        name = next((name for name in _STARTING_METHODS if hasattr(target, name)), "__call__")
        target = target if name == "__call__" else getattr(target, name)
    if not callable(target):
        raise UsageError(
            f"The target is a {type(target).__name__}, which loopsim cannot start. "
            "Point it at a function or method that takes the task text and runs your agent."
        )
    return target, given


def _starting_method(kind: type) -> str:
    public = [n for n, _ in inspect.getmembers(kind, inspect.isfunction) if not n.startswith("_")]
    usual = [name for name in _STARTING_METHODS if name in dir(kind)]
    if not usual and len(public) != 1:
        choices = f" It has: {', '.join(public[:12])}." if public else ""
        raise UsageError(
            f"The class {kind.__name__} has no run method to start it with. "
            f"Name the method, as {kind.__name__}.METHOD.{choices}"
        )
    return (usual or public)[0]
