"""Loading YAML that nobody has vouched for."""

from __future__ import annotations

from typing import Any

import yaml

MAX_NODES = 1_000_000
MAX_DEPTH = 100
MAX_ALIASED_CHARS = 256 * 1024 * 1024


class YamlLimitError(yaml.MarkedYAMLError):
    """The document is past a limit on its size, its nesting or its aliases."""


class Loader(yaml.CSafeLoader):
    """Most nodes are strings, which need none of the constructor's bookkeeping."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if node.tag == "tag:yaml.org,2002:str" and isinstance(node.value, str):
            return node.value
        return super().construct_object(node, deep)


def load_yaml(text: str, *, max_nodes: int = MAX_NODES, loader: type[Loader] = Loader) -> Any:
    """One document as plain data. An alias counts as a copy of all that it stands for."""
    try:
        _check_limits(text, max_nodes)
        return yaml.load(text, loader)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        # PyYAML lets these out for a value that does not fit its tag, such as 2026-13-45.
        raise yaml.YAMLError(f"a value cannot be read: {error}") from error


def _check_limits(text: str, max_nodes: int) -> None:
    """Walk the events first, since the C loader overflows the stack on deep nesting."""
    nodes = chars = 0
    anchored: dict[str, tuple[int, int, int]] = {}  # nodes, characters and height
    opened: list[tuple[str | None, int, int]] = []
    reached = [0]  # the greatest depth so far within each open collection
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            nodes, chars = nodes + 1, chars + len(event.value)
            if event.anchor:
                anchored[event.anchor] = 1, len(event.value), 0
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes, chars))
            reached.append(len(opened))
            nodes += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, nodes_before, chars_before), deepest = opened.pop(), reached.pop()
            reached[-1] = max(reached[-1], deepest)
            if anchor:
                anchored[anchor] = nodes - nodes_before, chars - chars_before, deepest - len(opened)
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _, _ in opened):
                raise _refusal(f"the alias *{event.anchor} is inside what it stands for", event)
            more_nodes, more_chars, height = anchored.get(event.anchor or "", (1, 0, 0))
            nodes, chars = nodes + more_nodes, chars + more_chars
            reached[-1] = max(reached[-1], len(opened) + height)
            if chars - len(text) > MAX_ALIASED_CHARS:
                raise _refusal(f"aliases expand to over {MAX_ALIASED_CHARS:,} characters", event)
        if nodes > max_nodes:
            raise _refusal(f"more than {max_nodes:,} values, with aliases expanded", event)
        if reached[-1] > MAX_DEPTH:
            raise _refusal(f"nested more than {MAX_DEPTH} levels deep", event)


def _refusal(problem: str, event: Any) -> YamlLimitError:
    return YamlLimitError(problem=problem, problem_mark=event.start_mark)
