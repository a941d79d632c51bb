"""Decides what each declared tool is, and which functions must be swapped to fake it."""

from __future__ import annotations

import inspect
import linecache
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType
from typing import Any

from loopsim.adapters.frameworks import FoundTool, loaded_classes, loaded_frameworks
from loopsim.contract import ToolKind
from loopsim.engine.user_code import attributes_of, user_modules
from loopsim.messages import ToolSpec
from loopsim.runners.python.tools import heap
from loopsim.runners.python.tools.bodies import accepts, body_of, names_in
from loopsim.runners.python.tools.inert import is_inert
from loopsim.runners.python.tools.stubs import is_swapped

_BODY_NAMES = (
    *("func", "function", "fn", "handler", "impl", "implementation", "callable", "callback"),
    *("coroutine", "entrypoint", "_run", "_arun", "_execute", "_call", "forward", "execute"),
    *("run", "arun", "call", "invoke", "use", "handle", "__call__"),
)
# How a function that is found with `getattr`, or in a `match`, is usually named for its tool.
_HANDLER_NAMES = ("tool_{}", "_tool_{}", "{}_tool", "_{}", "do_{}", "handle_{}", "_handle_{}")
_LOOKS_UP_BY_NAME = r"\b(getattr|globals|locals|vars|eval|exec|getmembers|methodcaller)\(|__dict__"


@dataclass
class Match:
    """With no kind, nothing was found. `why` then says what stood in the way."""

    kind: ToolKind | None = None
    bodies: list[FunctionType] = field(default_factory=list)
    arguments: dict[str, Any] = field(default_factory=dict)
    why: str = "no function that your code has loaded and uses has that name and those parameters"
    gates: list[tuple[type, str]] = field(default_factory=list)
    as_result: Callable[[Any, str], Any] | None = None
    may_act: bool = False  # control flow whose code could have a side effect
    carries_marker: bool = True
    is_settled: bool = False  # by the user or by a server, so that there is nothing to watch


class Finder:
    """A view of the process at one moment. The surest evidence is tried first."""

    def __init__(self) -> None:
        self.census = heap.take_census()
        self._described: dict[str, list[FoundTool]] = defaultdict(list)
        self._named: dict[str, list[Any]] = defaultdict(list)
        self._functions: dict[str, list[FunctionType]] = defaultdict(list)
        known = [(f, loaded_classes(f.tool_classes)) for f in loaded_frameworks()]
        for item in self.census.objects:
            framework = next((f for f, kinds in known if issubclass(type(item), kinds)), None)
            if framework is None:
                name = attributes_of(item).get("name") or inspect.getattr_static(item, "name", None)
                if isinstance(name, property) and "Tool" in repr(type(item).__mro__):
                    name = getattr(item, "name", None)
                if isinstance(name, str):
                    self._named[name].append(item)
            else:
                try:
                    found = framework.describe_tool(item)
                except AttributeError:  # it is still being built
                    continue
                if found:
                    self._described[found.name].append(found)
        for function in self.census.functions:
            for name in {function.__name__, function.__code__.co_name}:
                self._functions[name].append(function)

    def find(self, tool: ToolSpec) -> Match:
        return (
            self._by_framework(tool)
            or self._by_object(tool)
            or self._by_control_flow(tool)
            or self._by_name(tool)
        )

    def is_class(self, name: str) -> bool:
        """Whether the user has a data class of this name, which makes the tool an output schema."""
        return any(kind.__name__ == name and _is_plain_data(kind) for kind in self.census.classes)

    def instances_of(self, *paths: str) -> list[Any]:
        kinds = loaded_classes(paths)
        return [item for item in self.census.objects if issubclass(type(item), kinds)]

    def _by_framework(self, tool: ToolSpec) -> Match | None:
        if not (found := self._described.get(tool.name)):
            return None
        if len({each.kind for each in found}) > 1:
            return Match(why="tools of different kinds share that name")
        first = found[0]
        match = Match(first.kind, arguments=dict(first.arguments), as_result=first.as_result)
        for each in found:
            running = [body_of(code, in_library=True) for code in each.runs if code is not None]
            match.may_act |= not all(body and is_inert(body, each.builds) for body in running)
            bodies = [body_of(b, in_library=each.own_code) for b in each.bodies if b is not None]
            if match.kind is not ToolKind.FAKE and not (match.kind is ToolKind.OUTPUT and bodies):
                continue
            if bodies and None not in bodies:
                match.bodies += filter(None, bodies)
            elif each.gates:
                match.gates += each.gates
            else:
                return Match(why="its body is a library's code, which other callers may share")
        return match

    def _by_control_flow(self, tool: ToolSpec) -> Match | None:
        found = next(filter(None, (f.control_tool(tool.name) for f in loaded_frameworks())), None)
        if found is None or tool.name in self._functions:
            return None
        return Match(found.kind, arguments=dict(found.arguments))

    def _by_object(self, tool: ToolSpec) -> Match | None:
        bodies = [body for item in self._named.get(tool.name, ()) for body in _bodies_in(item)]
        return Match(ToolKind.FAKE, bodies) if bodies else None

    def _by_name(self, tool: ToolSpec) -> Match:
        fitting = self._fitting(tool, [tool.name])
        listed = list(dict.fromkeys(self._in_tables(tool)))
        if listed:
            # Where a table leads elsewhere, either may be what the loop runs, so both are faked.
            agreed = [b for b in listed if b in fitting or tool.name in names_in(b)]
            if len(_distinct(agreed or listed)) == 1 or agreed == listed:
                return Match(ToolKind.FAKE, agreed or [*listed, *fitting])
            fitting = listed
        fitting = fitting or self._fitting(
            tool, [form.format(tool.name) for form in _HANDLER_NAMES]
        )
        # A plugin's name may come first, as in `Menu-get_price`.
        fitting = fitting or self._fitting(tool, re.split(r"[-.]|__", tool.name)[1:][-1:])
        if len(_distinct(fitting)) > 1:
            places = ", ".join(f"{f.__module__}:{f.__qualname__}" for f in fitting[:3])
            return Match(why=f"it could be any of {places}")
        return Match(ToolKind.FAKE, fitting) if fitting else Match()

    def _fitting(self, tool: ToolSpec, names: list[str]) -> list[FunctionType]:
        bodies = (body_of(function) for name in names for function in self._functions.get(name, ()))
        fitting = [body for body in dict.fromkeys(bodies) if body and accepts(body, tool)]
        return [body for body in fitting if is_swapped(body) or _may_be_called(body)]

    def _in_tables(self, tool: ToolSpec) -> list[FunctionType]:
        entries = [table[tool.name] for table in self._tables if tool.name in table]
        entries += [table for table in self._tables if _is_entry_for(table, tool.name)]
        bodies = [body for entry in entries for body in _bodies_in(entry)]
        return [
            b for b in bodies if accepts(b, tool) or is_swapped(b) or b.__name__ == "<lambda>"
        ] or bodies

    @cached_property
    def _tables(self) -> list[dict[Any, Any]]:
        return heap.tables(self.census)


def _may_be_called(function: FunctionType) -> bool:
    """False where nothing refers to it, since the loop then runs other code for the tool."""
    name, file = function.__code__.co_name, function.__code__.co_filename
    if linecache.getline(file, function.__code__.co_firstlineno).lstrip().startswith("@"):
        return True
    used = re.compile(rf"""(?<![\w"'])(?<!def ){re.escape(name)}(?![\w"'])|{_LOOKS_UP_BY_NAME}""")
    files = (file, *(module.__file__ or "" for module in user_modules().values()))
    return name != function.__name__ or any(
        used.search("".join(linecache.getlines(f))) for f in files
    )


def _is_entry_for(table: dict[Any, Any], name: str) -> bool:
    value = dict.get(table, "name")
    return isinstance(value, str) and value == name


def _distinct(functions: list[FunctionType]) -> set[tuple[str, int]]:
    """Closures that one `def` made count once."""
    return {(f.__code__.co_filename, f.__code__.co_firstlineno) for f in functions}


def _is_plain_data(kind: type) -> bool:
    own = [v for base in kind.__mro__ for v in vars(base).values() if type(v) is FunctionType]
    return not any(body_of(f) and f.__name__ in _BODY_NAMES for f in own)


def _bodies_in(entry: Any) -> list[FunctionType]:
    """The work behind an entry in a table, or behind a tool object of no known framework."""
    if type(entry) in (tuple, list):
        return [body for body in map(body_of, entry) if body][:1]
    held = entry if type(entry) is dict else attributes_of(entry)
    if not inspect.isroutine(entry) and not isinstance(entry, type):
        bodies = {name: body for name, value in held.items() if (body := body_of(value))}
        usual = [body for name, body in bodies.items() if str(name).lstrip("_") in _BODY_NAMES]
        if usual:
            return usual
    for kind in (entry if isinstance(entry, type) else type(entry)).__mro__:
        if methods := [body for name in _BODY_NAMES if (body := body_of(vars(kind).get(name)))]:
            return methods
    return [body] if (body := body_of(entry)) else []
