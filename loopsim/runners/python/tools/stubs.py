"""Swaps a function's code for a stub. Every reference to it is covered, whoever holds one."""

from __future__ import annotations

import ctypes
import inspect
import sys
from collections.abc import Callable, Iterable
from functools import partial, wraps
from types import CodeType, FunctionType
from typing import Any, Protocol

from loopsim.engine.user_code import walk_stack
from loopsim.runners.python.tools.bodies import nested_code

_FAKE, _BODY = "<the fake>", "<the body>"


class Fake(Protocol):
    def takes(self, arguments: dict[str, Any]) -> bool: ...

    def call(self, arguments: dict[str, Any], real: Callable[[], Any] = ...) -> Any: ...

    async def acall(self, arguments: dict[str, Any], real: Callable[[], Any] = ...) -> Any: ...


class _Body:
    """The code that was swapped out."""

    def __init__(self, function: FunctionType) -> None:
        self._code, self._scope = function.__code__, function.__globals__

    def bound(self, closure: Any, /, *args: Any, **options: Any) -> Callable[[], Any]:
        return partial(FunctionType(self._code, self._scope, closure=closure), *args, **options)


_fakes: dict[int, tuple[CodeType, Any]] = {}  # by the id of each stub, which is kept alive here


def is_swapped(function: FunctionType) -> bool:
    return id(function.__code__) in _fakes


def fake_of(function: FunctionType) -> Any:
    return _fakes[id(function.__code__)][1]


def swap(function: FunctionType, fake: Fake, makers: Iterable[FunctionType]) -> None:
    """Also swap the function wherever `makers`, or a running frame, would define it anew."""
    original = function.__code__
    stub = function.__code__ = _stub(function, fake)
    _fakes[id(stub)] = stub, fake
    running = (f.f_code for top in sys._current_frames().values() for f in walk_stack(top)[0])
    for outer in (*(maker.__code__ for maker in makers), *running):
        if outer.co_filename == original.co_filename:
            for code in nested_code(outer):
                _replace_constant(code, original, stub)


_diverted: dict[tuple[type, str], dict[str, Fake]] = {}


def divert(kind: type, method: str, name: str, fake: Fake) -> None:
    """Fake a method that tools share, for those with this name, however often they are made."""
    if (kind, method) not in _diverted:
        fakes = _diverted[kind, method] = {}
        real = getattr(kind, method)

        def gate(self: Any, /, *args: Any, **options: Any) -> Any:
            if self.name not in fakes:
                return real(self, *args, **options)
            chosen = fakes[self.name]
            call = chosen.acall if inspect.iscoroutinefunction(real) else chosen.call
            return call({str(index): value for index, value in enumerate(args)} | options)

        async def async_gate(self: Any, /, *args: Any, **options: Any) -> Any:
            return await gate(self, *args, **options)

        setattr(
            kind, method, wraps(real)(async_gate if inspect.iscoroutinefunction(real) else gate)
        )
    _diverted[kind, method][name] = fake


def _replace_constant(code: CodeType, old: CodeType, new: CodeType) -> None:
    """In place, because a frame that is already running cannot be given other code."""
    constants = code.co_consts
    for index, constant in enumerate(constants):
        if constant is old:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(new))
            address = id(constants) + tuple.__basicsize__ + index * tuple.__itemsize__
            ctypes.c_void_p.from_address(address).value = id(new)


def _stub(function: FunctionType, fake: Fake) -> CodeType:
    """Code of the same kind, with the same parameters, free variables and place in its file."""
    code = function.__code__
    positional = list(code.co_varnames[: code.co_argcount])
    named = code.co_argcount + code.co_kwonlyargcount
    rest = iter(code.co_varnames[named:])
    star = next(rest) if code.co_flags & inspect.CO_VARARGS else ""
    double_star = next(rest) if code.co_flags & inspect.CO_VARKEYWORDS else ""
    parameters = positional[:]
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    if star or code.co_kwonlyargcount:
        parameters += [f"*{star}", *code.co_varnames[code.co_argcount : named]]
    values = [f"{name!r}: {name}" for name in code.co_varnames[:named]]
    passed = [*positional, *([f"*{star}"] if star else [])]
    passed += [f"{name}={name}" for name in code.co_varnames[code.co_argcount : named]]
    if double_star:
        passed.append(f"**{double_star}")
        parameters.append(f"**{double_star}")
        values.append(f"**{double_star}")

    is_async = code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR)
    yields = code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)
    async_, await_ = ("async ", "await ") if is_async else ("", "")
    free = ", ".join(code.co_freevars)
    as_it_was = f"{async_}for _ in _real_(): yield _" if yields else f"return {await_}_real_()"
    source = f"""
def outer({free}):
    {async_}def _stub_({", ".join(parameters)}):
        {function.__doc__!r}
        _values_ = {{{", ".join(values)}}}
        _real_ = {_BODY!r}.bound((lambda: [{free}]).__closure__, {", ".join(passed)})
        if {_FAKE!r}.takes(_values_):
            {"yield" if yields else "return"} {await_}{_FAKE!r}.{"acall" if is_async else "call"}(
                _values_, _real_
            )
        else:
            {as_it_was}
"""
    stub = list(nested_code(compile(source, code.co_filename, "exec")))[2]
    objects = {_FAKE: fake, _BODY: _Body(function)}
    return stub.replace(
        co_consts=tuple(objects.get(value, value) for value in stub.co_consts),
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_firstlineno=code.co_firstlineno,
    )
