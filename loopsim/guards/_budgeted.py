"""A new budget for each call of a function, a coroutine or a generator of either kind."""

from __future__ import annotations

import copy
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import closing
from functools import wraps
from typing import Any, TypeVar, cast

from loopsim.guards._budget import Budget
from loopsim.guards._scope import Scope

F = TypeVar("F", bound=Callable[..., Any])


def budgeted(**limits: Any) -> Callable[[F], F]:
    """Takes the arguments of `Budget`. Any of them may be a function of the call's arguments."""
    Budget(**{name: v for name, v in limits.items() if not callable(v)})  # refuses bad limits now

    def new_scope(args: Any, kwargs: Any) -> closing[Scope]:
        chosen = {name: v(*args, **kwargs) if callable(v) else v for name, v in limits.items()}
        chosen["progress"] = copy.deepcopy(chosen.get("progress", True))  # a detector has state
        return closing(Scope(Budget(**chosen)))

    def decorate(function: F) -> F:
        def plain(*args: Any, **kwargs: Any) -> Any:
            with new_scope(args, kwargs) as scope, scope:
                result = function(*args, **kwargs)
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError("put @budgeted directly above the `async def`")
            return result

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with new_scope(args, kwargs) as scope, scope:
                return await function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            inner = function(*args, **kwargs)
            with new_scope(args, kwargs) as scope:
                resume, given = inner.send, None
                try:
                    while True:
                        with scope:
                            scope.will_resume = False
                            try:
                                item, scope.will_resume = resume(given), True
                            except StopIteration as end:
                                return end.value
                        try:
                            resume, given = inner.send, (yield item)
                        except Exception as error:
                            resume, given = inner.throw, error
                except BaseException:
                    with scope:  # its cleanup runs under its own budget
                        inner.close()
                        raise

        async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            inner = function(*args, **kwargs)
            with new_scope(args, kwargs) as scope:
                resume, given = inner.asend, None
                try:
                    while True:
                        with scope:
                            scope.will_resume = False
                            try:
                                item, scope.will_resume = await resume(given), True
                            except StopAsyncIteration:
                                return
                        try:
                            resume, given = inner.asend, (yield item)
                        except Exception as error:
                            resume, given = inner.athrow, error
                except BaseException:
                    with scope:
                        await inner.aclose()
                        raise

        kinds: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = [
            (inspect.isasyncgenfunction, async_generator),
            (inspect.isgeneratorfunction, generator),
            (inspect.iscoroutinefunction, coroutine),
        ]
        return cast(F, wraps(function)(next((w for fits, w in kinds if fits(function)), plain)))

    return decorate
