"""Reading YAML in one pass where it has no anchors or tags. Loading is much of a replay's cost."""

from __future__ import annotations

from functools import cache
from typing import Any

import yaml

from loopsim.safe_yaml import MAX_DEPTH


def load_plain(text: str, max_nodes: int) -> Any:
    """None for any other document, or one past a limit: those are for `load_yaml` to judge."""
    loader = yaml.CSafeLoader(text)

    @cache
    def typed(word: str) -> Any:
        tag = loader.resolve(yaml.ScalarNode, word, (True, False))
        return loader.yaml_constructors[tag](loader, yaml.ScalarNode(tag, word))

    items: list[Any] = []
    outer: list[list[Any]] = []
    event: Any
    for _, event in zip(range(max_nodes), iter(loader.get_event, None), strict=False):
        kind = type(event)
        if kind is yaml.ScalarEvent and not (event.tag or event.anchor):
            items.append(event.value if event.style else typed(event.value))
        elif kind is yaml.MappingEndEvent:
            outer[-1].append(dict(zip(items[::2], items[1::2], strict=True)))
            items = outer.pop()
        elif kind is yaml.SequenceEndEvent:
            outer[-1].append(items)
            items = outer.pop()
        elif (
            getattr(event, "anchor", None) or getattr(event, "tag", None) or len(outer) >= MAX_DEPTH
        ):
            return None
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            outer.append(items)
            items = []
        elif kind is yaml.StreamEndEvent and len(items) == 1:
            return items[0]
    return None
