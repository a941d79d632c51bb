"""Tools that a loop names only in its prompt, and that the model calls in the text of a reply."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterator
from types import FunctionType

from loopsim.engine.user_code import walk_stack
from loopsim.messages import Request, ToolSpec
from loopsim.model.cues import FINISHING_NAME
from loopsim.model.prompts import prompt_text
from loopsim.model.words import WORD_SET
from loopsim.runners.python.tools import stubs
from loopsim.runners.python.tools.bodies import names_in, nested_code
from loopsim.runners.python.tools.finder import Finder

_NAME = re.compile(r"[^\W\d]\w+")
_AFTER_PROSE = re.compile(r"\b[A-Za-z][a-z]* \Z")
_MOST_NAMES = 200
_CALLS_A_MODEL = {"completions", "responses", "generate_content", "invoke", "ainvoke"}


def spec_of(name: str) -> ToolSpec:
    """Nothing says what parameters it has, so any function of that name will do."""
    return ToolSpec(name, parameters={"type": "object", "additionalProperties": {"type": "string"}})


class TextTools:
    """`named` are those that the user has called tools, which need no other evidence.

    With `unlisted`, a tool need not be named in the prompt.
    """

    def __init__(self, named: Collection[str] = (), *, unlisted: bool = False) -> None:
        self._named = named
        self._unlisted = unlisted
        self._tools: dict[str, str | None] = {}

    def called(self, request: Request, text: str) -> dict[str, str]:
        """Each tool that the text calls, with the word that calls it."""
        words = list(dict.fromkeys(self._candidates(request, text)))[:_MOST_NAMES]
        if new := [word for word in words if word not in self._tools]:
            finder = Finder()
            self._tools |= {word: self._tool_for(word, finder) for word in new}
        return {tool: word for word in words if (tool := self._tools[word])}

    def _candidates(self, request: Request, text: str) -> Iterator[str]:
        prompt = "" if request.tools else prompt_text(request).lower()
        offered = set(_NAME.findall(prompt))
        for found in _NAME.finditer(text):
            word, after = found[0], text[found.end() : found.end() + 2]
            in_prose = _AFTER_PROSE.search(text[max(0, found.start() - 30) : found.start()])
            stands_out = "_" in word or after[:1] in ("(", "[") or not in_prose or self._unlisted
            is_offered = word not in WORD_SET if self._unlisted else word.lower() in offered
            is_offered &= not FINISHING_NAME.fullmatch(word)
            if (
                word.lower() in self._named
                or word in self._named
                or (is_offered and stands_out and after != '":')
            ):
                yield word

    def _tool_for(self, word: str, finder: Finder) -> str | None:
        for name in (word, word.lower()) if word.isupper() else (word,):
            if name in self._named:
                return name
            bodies = finder.find(spec_of(name)).bodies
            if bodies and not any(_is_part_of_the_loop(body, word) for body in bodies):
                return name
        return None


def _is_part_of_the_loop(body: FunctionType, word: str) -> bool:
    """An agent, a node of a graph, or the parser of a keyword such as SCORE."""
    if stubs.is_swapped(body):
        return False
    texts = [c for code in nested_code(body.__code__) for c in code.co_consts if isinstance(c, str)]
    parses = word.isupper() and any(word in text for text in (*texts, *names_in(body)))
    takes = body.__code__.co_varnames[: body.__code__.co_argcount]
    # This runs under a model call, so the stack shows which functions make one.
    callers = {frame.f_code.co_name for frame in walk_stack(sys._getframe())[0]} | _CALLS_A_MODEL
    calls_a_model = not callers.isdisjoint({body.__name__, *names_in(body)})
    return parses or calls_a_model or not {"state", "reply", "response"}.isdisjoint(takes)
