"""The real functions, kept from before the virtual clock replaces them."""

import select as _select
import signal
from _thread import RLock, allocate_lock, get_ident, start_new_thread
from os import kill
from select import select
from time import get_clock_info, monotonic, sleep
from typing import Any

setitimer: Any = getattr(signal, "setitimer", None)  # Windows has neither
poll: Any = getattr(_select, "poll", None)

__all__ = [
    "RLock",
    "allocate_lock",
    "get_clock_info",
    "get_ident",
    "kill",
    "monotonic",
    "poll",
    "select",
    "setitimer",
    "sleep",
    "start_new_thread",
]
