"""Questions about absolute paths."""

import os
from collections.abc import Iterable


def is_under(path: str, folders: Iterable[str]) -> bool:
    """Whether it is one of these folders, or inside one."""
    return any(path == each or path.startswith(each.rstrip(os.sep) + os.sep) for each in folders)


def outermost(paths: Iterable[str]) -> tuple[str, ...]:
    kept: list[str] = []
    for path in sorted(set(paths)):
        if not is_under(path, kept):
            kept.append(path)
    return tuple(kept)
