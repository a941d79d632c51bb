"""Branches on the reply that no reply has taken, and that can lead to another model call.

Behind such a branch is a part of the protocol that was not learnt. A verdict would be a guess.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Iterator, Sequence

from loopsim.suite.learning.reading import heads_of, syntax_of
from loopsim.suite.learning.sight import LEFT, Arc, Place, Sight, is_installed
from loopsim.trace import Frame

Loop = ast.While | ast.For | ast.AsyncFor
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Module
_LOOPS = (ast.While, ast.For, ast.AsyncFor)
_JUMPS = (ast.Continue, ast.Break, ast.Return, ast.Raise)


def unreached(sights: Sequence[Sight], *, has_tools: bool, goes_round: bool) -> list[Frame]:
    """The less that is known to send the loop round, the less a branch needs to be suspect."""
    found: dict[Place, Frame] = {}
    arcs = {arc for sight in sights for arc in sight.arcs}
    tests = {place for sight in sights if sight.tool is None for place in sight.tests}
    for stack in {sight.stack for sight in sights}:
        callers = {frame.function for frame in stack}
        is_in_a_loop = False
        for frame in stack:
            code = _Code(frame, arcs, callers, is_in_a_loop)
            is_in_a_loop |= bool(code.loops)
            suspects: list[ast.stmt] = [] if goes_round else list(code.idle_loops())
            if not goes_round or not is_installed(frame.file):
                suspects = list(code.unreached(tests, has_tools=has_tools)) or suspects
            found |= {Place(frame.file, n.lineno): frame._replace(line=n.lineno) for n in suspects}
    return [found[place] for place in sorted(found)]


def has_fixed_rounds(sights: Sequence[Sight]) -> bool:
    """Whether the model is called only from `for` loops that nothing can leave early."""
    frames = {frame for sight in sights for frame in sight.stack}
    loops = [loop for frame in frames for loop in _Code(frame, set(), set(), False).loops]
    can_leave = (isinstance(loop, ast.While) or _has(loop, _JUMPS[1:]) for loop in loops)
    return bool(loops) and not any(can_leave) and not any(sight.tests for sight in sights)


class _Code:
    """The function of one frame under a model call."""

    def __init__(self, frame: Frame, arcs: set[Arc], callers: set[str], is_in_a_loop: bool) -> None:
        self._file = frame.file
        self._arcs = [arc for arc in arcs if arc.file == frame.file]
        self._callers = callers
        self._is_in_a_loop = is_in_a_loop  # of a caller's
        self._function, self.loops = _around(frame)

    def idle_loops(self) -> Iterator[Loop]:
        """Those that never came to a second turn, though they are written to."""
        return (loop for loop in self.loops if _may_turn(loop) and not self._has_turned(loop))

    def _has_turned(self, loop: Loop) -> bool:
        first = loop.body[0]
        parts: Sequence[ast.stmt | ast.expr] = [first] if _has(first, _LOOPS) else heads_of(first)
        own = max([first.lineno, *(part.end_lineno or 0 for part in parts)])
        starts = {arc.start for arc in self._arcs if arc.end == first.lineno}
        header = range(loop.lineno, first.lineno)
        came_back = any(arc.end in header and arc.start >= first.lineno for arc in self._arcs)
        return any(start > own or (came_back and start in header) for start in starts)

    def unreached(self, tests: set[Place], *, has_tools: bool) -> Iterator[ast.If]:
        for branch, after in _branches(self._function.body, []):
            is_one_line = branch.body[0].lineno == branch.lineno
            if Place(self._file, branch.lineno) not in tests or is_one_line:
                continue
            head = range(branch.lineno, branch.body[0].lineno)
            ends = {arc.end for arc in self._arcs if arc.start in head and arc.end not in head}
            taken = {end != LEFT and any(_spans(n, end) for n in branch.body) for end in ends}
            for arm in {True, False} - taken if taken else ():
                own = branch.body if arm else branch.orelse
                matters = self._steers(branch) or (not has_tools and _calls_a_function(own))
                if matters and self._can_call_again(branch, [*own, *after]):
                    yield branch

    def _steers(self, branch: ast.If) -> bool:
        """Whether it jumps, calls the model, or sets something that decides when the loop ends."""
        deciding = {
            ast.unparse(name)
            for node in ast.walk(self._function)
            if isinstance(node, ast.While) or (isinstance(node, ast.If) and _has(node, _JUMPS))
            for name in ast.walk(node.test)
            if isinstance(name, ast.Name | ast.Attribute) and node.lineno != branch.lineno
        }
        stores = (n for n in ast.walk(branch) if isinstance(getattr(n, "ctx", None), ast.Store))
        decides = not deciding.isdisjoint(map(ast.unparse, stores))
        return decides or _has(branch, _JUMPS) or self._calls_the_model([branch])

    def _can_call_again(self, branch: ast.If, statements: list[ast.stmt]) -> bool:
        loops = [loop for loop in self.loops if _spans(loop, branch.lineno)]
        for statement in statements:
            if self._calls_the_model([statement]):
                return True
            if isinstance(statement, ast.Raise | ast.Return):
                return self._is_in_a_loop and isinstance(statement, ast.Return) and not loops
            if isinstance(statement, ast.Break):
                return len(loops) > 1
            if isinstance(statement, ast.Continue):
                break
        return bool(loops) or self._is_in_a_loop

    def _calls_the_model(self, nodes: Iterable[ast.stmt]) -> bool:
        return any(name.rpartition(".")[2] in self._callers for name in _called_in(nodes))


def _around(frame: Frame) -> tuple[Function, list[Loop]]:
    """The function that holds the line, and its loops that do."""
    function: Function = syntax_of(frame.file)
    loops: list[Loop] = []
    nodes: list[ast.AST] = [function]
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            function, loops = node, []
        elif isinstance(node, Loop):
            loops.append(node)
        children = ast.iter_child_nodes(node)
        nodes += (n for n in children if isinstance(n, ast.match_case) or _spans(n, frame.line))
    return function, loops


def _branches(
    block: list[ast.stmt], after: list[ast.stmt]
) -> Iterator[tuple[ast.If, list[ast.stmt]]]:
    """Each `if`, with the statements that follow it until its loop or function ends."""
    for index, statement in enumerate(block):
        rest = [*block[index + 1 :], *after]
        if isinstance(statement, ast.If):
            yield statement, rest
        if not hasattr(statement, "decorator_list"):
            for part in (statement, *getattr(statement, "cases", ())):
                for inner in (getattr(part, "body", []), getattr(part, "orelse", [])):
                    yield from _branches(inner, [] if isinstance(statement, Loop) else rest)


def _spans(node: ast.AST, line: int) -> bool:
    return getattr(node, "lineno", line + 1) <= line <= getattr(node, "end_lineno", 0)


def _has(node: ast.AST, kinds: tuple[type, ...]) -> bool:
    return any(isinstance(each, kinds) for each in ast.walk(node))


def _called_in(nodes: Iterable[ast.AST]) -> set[str]:
    calls = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Call))
    return {ast.unparse(call.func) for call in calls}


def _calls_a_function(block: list[ast.stmt]) -> bool:
    """One that may be a tool: by its bare name, or out of a table."""
    return any(
        name.endswith("]") or (name.isidentifier() and not hasattr(builtins, name))
        for name in _called_in(head for statement in block for head in heads_of(statement))
    )


def _may_turn(loop: Loop) -> bool:
    """Whether it can go round after a good reply, and is not walking over data or user input."""
    calls = _called_in([loop])
    if any(name.endswith(("input", "Prompt.ask", "readline")) for name in calls):
        return False
    if isinstance(loop, ast.While):
        pops = any(name.endswith((".pop", ".popleft", ".get_nowait")) for name in calls)
        drains_a_queue = pops and not isinstance(loop.test, ast.Constant | ast.Compare)
        return not drains_a_queue and _falls_through(loop.body)
    counts = any(name.endswith(("range", "count")) for name in _called_in([loop.iter]))
    return counts and _has(loop, (ast.Break, ast.Return)) and _falls_through(loop.body)


def _falls_through(body: Sequence[ast.stmt]) -> bool:
    """Whether the next turn can be reached with no exception raised."""
    for statement in body:
        match statement:
            case ast.Return() | ast.Break() | ast.Raise():
                return False
            case ast.If() if _has(statement, (ast.Continue,)):
                return True
            case ast.If() if not any(map(_falls_through, (statement.body, statement.orelse))):
                return False
            case ast.Try() if not _falls_through([*statement.body, *statement.orelse]):
                return False
            case ast.With() | ast.AsyncWith() if not _falls_through(statement.body):
                return False
    return True
