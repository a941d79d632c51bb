"""Does once, before forking, the lazy work that every run would otherwise do for itself."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from importlib import import_module
from typing import Any

from loopsim.sandbox.user_code import is_user_module
from loopsim.trace import Loaded


def what_is_loaded() -> Loaded:
    modules = [
        name for name in list(sys.modules) if name != "__main__" and not is_user_module(name)
    ]
    built = [
        (model.__module__, model.__qualname__)
        for model in _pydantic_models()
        if vars(model).get("__pydantic_complete__") and model.model_config.get("defer_build")
    ]
    return Loaded(tuple(modules), tuple(built))


def _pydantic_models() -> Iterator[Any]:
    base = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    queue = [base] if base else []
    while queue:
        children = type.__subclasses__(queue.pop())
        queue += children
        yield from children


def warm(loaded: Loaded) -> None:
    """Anything that fails here is simply left for each run to meet."""
    for name in loaded.modules:
        if name not in sys.modules:
            with suppress(Exception, SystemExit):
                import_module(name)
    for module, name in loaded.models:
        with suppress(Exception):
            model: Any = reduce(getattr, name.split("."), sys.modules[module])
            model.model_rebuild(raise_errors=False)
