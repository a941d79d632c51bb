"""Does once, before forking, the lazy work that every run would otherwise do for itself."""

from __future__ import annotations

import gc
import io
import os
import pickle
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from importlib import import_module
from typing import Any

from loopsim.engine.user_code import is_user_module, may_preload
from loopsim.trace import Loaded

_VOCABULARIES = "TIKTOKEN_CACHE_DIR"
_TYPE_CACHES = (
    ("openai._models", "_CachedTypeAdapter"),
    ("openai._utils._transform", "get_type_hints"),
    ("anthropic._models", "_CachedTypeAdapter"),
)


def what_is_loaded() -> Loaded:
    modules = [name for name in list(sys.modules) if name != "__main__" and may_preload(name)]
    built = [
        (model.__module__, model.__qualname__)
        for model in _pydantic_models()
        if vars(model).get("__pydantic_complete__") and model.model_config.get("defer_build")
    ]
    patterns = [(pattern, flags) for _, pattern, flags in list(vars(re)["_cache"])]
    return Loaded(tuple(modules), tuple(built), tuple(patterns), tuple(_cached_calls()))


def _cached_calls() -> Iterator[bytes]:
    """Each pickled alone, since some types cannot be, and none of the user's may be."""
    for module, name in _TYPE_CACHES:
        function = getattr(sys.modules.get(module), name, None)
        caches = [held for held in gc.get_referents(function) if type(held) is dict]
        for key in (key for cache in caches for key in list(cache) if type(key) is tuple):
            # Named arguments follow a bare object, as name and value in turn.
            split = next((i for i, part in enumerate(key) if type(part) is object), len(key))
            named = dict(zip(key[split + 1 :: 2], key[split + 2 :: 2], strict=True))
            with suppress(Exception):
                yield pickle.dumps((module, name, key[:split], named))
    for name in getattr(sys.modules.get("tiktoken.registry"), "ENCODINGS", ()):
        yield pickle.dumps((__name__, "_load_vocabulary", (name, os.getenv(_VOCABULARIES)), {}))


def _load_vocabulary(name: str, folder: str | None) -> None:
    """It takes half a second. It must come from where the run's did."""
    if os.getenv(_VOCABULARIES) == folder:
        sys.modules["tiktoken"].get_encoding(name)


class _LibrariesOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module not in sys.modules or is_user_module(module):
            raise pickle.UnpicklingError(module)
        return super().find_class(module, name)


def _pydantic_models() -> Iterator[Any]:
    base = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    queue = [base] if base else []
    while queue:
        children = type.__subclasses__(queue.pop())
        queue += children
        yield from children


def warm(loaded: Loaded) -> None:
    """Anything that fails here is simply left for each run to meet."""
    platform.platform()  # the SDKs put it in a header, and finding it out starts a process
    for name in loaded.modules:
        if name not in sys.modules:
            with suppress(Exception, SystemExit):
                import_module(name)
    for module, name in loaded.models:
        with suppress(Exception):
            model: Any = reduce(getattr, name.split("."), sys.modules[module])
            model.model_rebuild(raise_errors=False)
    for pattern, flags in loaded.patterns:
        with suppress(Exception):
            re.compile(pattern, flags)
    for call in loaded.cached_calls:
        with suppress(Exception):
            module, name, args, named = _LibrariesOnly(io.BytesIO(call)).load()
            getattr(sys.modules[module], name)(*args, **named)
