"""Linux's calls that Python has no function for."""

import ctypes
import os
from functools import cache
from typing import Any


@cache
def _libc() -> ctypes.CDLL:
    library = ctypes.CDLL(None, use_errno=True)
    library.mmap.restype = ctypes.c_long
    return library


def call(function: str, *arguments: Any) -> int:
    """Numbers go as whole machine words and text as bytes. A failure raises `OSError`."""
    words = [
        ctypes.c_long(a) if isinstance(a, int) else os.fsencode(a) if isinstance(a, str) else a
        for a in arguments
    ]
    result: int = getattr(_libc(), function)(*words)
    # Other users of ctypes, the `landlock` package among them, take a stale number for a failure.
    number = ctypes.set_errno(0)
    if result == -1:
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result
