"""Makes a fork of the caller's process as fit for a live target as a fresh interpreter is.

The target's modules were imported, and its clients built, before there was a seal or a virtual
clock, and usually in the middle of a test run. Everything here happens in the copy alone.
"""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import queue
import selectors
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import GeneratorType, ModuleType
from typing import Any

from loopsim.engine import user_code
from loopsim.runners.python import references
from loopsim.runners.python.setup import Setup
from loopsim.runners.python.tools import heap
from loopsim.secrets import in_variable
from loopsim.world import descriptors
from loopsim.world.environment import DUMMY_KEY, SHORTEST_KEY

_CLOCKS = ("sleep", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns")
_LOCKS = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}

Repair = Callable[[], object]


def take_over(setup: Setup, environment: Mapping[str, str], keep: Collection[int]) -> None:
    """Call it straight after the fork, before the environment is replaced."""
    live = gc.get_objects()
    _undo_test_tools(live)
    _reset_interpreter()
    _replace_keys(live, environment)
    reached = references.reachable_from(
        [setup.target, setup.options.arg, setup.options.tool_result]
    )
    descriptors.cut_connections(keep=(0, 1, 2, *keep))
    descriptors.detach_mapped_files()
    repairs = [*_clock_repairs(live), *_thread_repairs(live, reached)]
    _hide_strangers(reached)

    def repair_once() -> None:
        while repairs:
            repairs.pop(0)()

    # Each run is a fork of this process, made once the virtual clock is in place.
    os.register_at_fork(after_in_child=repair_once)


def _instances(live: list[Any], kind: type) -> list[Any]:
    return [item for item in live if issubclass(type(item), kind)]


def _undo_test_tools(live: list[Any]) -> None:
    """Frozen time and recorded HTTP would stand between the target and the simulation."""
    if (freezegun := sys.modules.get("freezegun.api")) and freezegun.freeze_factories:
        # Only the outermost one has patched anything, so only it knows what to put back.
        outermost = next(f for f in _instances(live, freezegun._freeze_time) if f.undo_changes)
        while freezegun.freeze_factories:
            outermost.stop()
    if "vcr.cassette" in sys.modules:
        for patching in reversed(_instances(live, GeneratorType)):
            if patching.__qualname__ == "CassetteContextDecorator._patch_generator":
                patching.close()  # unlike leaving its `with`, this saves nothing
    # The seal refuses the network itself, and says which option would allow it.
    for module, lift in (
        ("pytest_recording.network", "unblock_socket"),
        ("pytest_socket", "enable_socket"),
    ):
        getattr(sys.modules.get(module), lift, bool)()
    if models := sys.modules.get("pydantic_ai.models"):
        vars(models)["ALLOW_MODEL_REQUESTS"] = True


def _reset_interpreter() -> None:
    sys.settrace(None)
    threading.settrace(None)
    sys.set_asyncgen_hooks(None, None)
    asyncio._set_running_loop(None)
    warnings.resetwarnings()  # `-W error` would turn a library's warning into the agent's crash
    warnings.simplefilter("ignore")
    root = logging.getLogger()
    root.handlers = [h for h in root.handlers if not type(h).__module__.startswith("_pytest")]
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)


def _replace_keys(live: list[Any], environment: Mapping[str, str]) -> None:
    """Clients that are already built hold the keys that the environment is about to lose."""
    keys = {
        key
        for name, value in os.environ.items()
        for key in in_variable(name, value)
        if len(key) >= SHORTEST_KEY and key not in environment.get(name, "")
    }
    for key in keys:
        texts, loose = references.texts_holding(key, live)
        for text, put in references.places_of(texts, live, loose):
            put(text.replace(key, DUMMY_KEY))


def _clock_repairs(live: list[Any]) -> list[Repair]:
    """For real clocks that were stored, as in `def __init__(self, clock=time.monotonic)`."""
    frozen = vars(sys.modules.get("freezegun.api", time))
    clocks = [(name, getattr(time, name)) for name in _CLOCKS]
    clocks += [(n, frozen[f"fake_{n}"]) for n in (*_CLOCKS, "time") if f"fake_{n}" in frozen]
    names = {id(clock): name for name, clock in clocks}
    found = references.places_of([clock for _, clock in clocks], live, in_modules=False)
    return [partial(_put_new, put, partial(getattr, time, names[id(old)])) for old, put in found]


def _put_new(put: Callable[[Any], object], make: Callable[[], Any]) -> None:
    put(make())


def _thread_repairs(live: list[Any], reached: Mapping[int, Any]) -> list[Repair]:
    """Only the forking thread was copied, and real locks wait where the clock cannot see."""
    repairs: list[Repair] = [
        *(partial(_restart_pool, pool) for pool in _instances(live, ThreadPoolExecutor)),
        *(
            partial(_restart_loop, loop)
            for loop in _instances(live, asyncio.SelectorEventLoop)
            if id(loop) in reached and not loop.is_closed()
        ),
    ]
    new_locks: dict[int, Any] = {}

    def renewed(lock: Any) -> Any:
        return new_locks.setdefault(id(lock), getattr(threading, _LOCKS[type(lock)])())

    # A condition has bound its lock's methods, so such a lock must stay.
    bound = {id(vars(each).get("_lock")) for each in _instances(live, threading.Condition)}
    locks = [item for key, item in reached.items() if type(item) in _LOCKS and key not in bound]
    holders = [*reached.values(), *map(vars, user_code.user_modules().values())]
    for lock, put in references.places_in(locks, holders):
        repairs.append(partial(_put_new, put, partial(renewed, lock)))
    return repairs


def _restart_pool(pool: Any) -> None:
    pool._work_queue, pool._threads = queue.SimpleQueue(), set()
    pool._idle_semaphore, pool._shutdown_lock = threading.Semaphore(0), threading.Lock()


def _restart_loop(loop: Any) -> None:
    """Its selector and wake-up pipe were the parent's, and so is whatever it had to do."""
    loop._selector, loop._thread_id = selectors.DefaultSelector(), None
    loop._clock_resolution = time.get_clock_info("monotonic").resolution
    loop._ready.clear()
    loop._scheduled.clear()
    loop._make_self_pipe()


def _hide_strangers(reached: Mapping[int, Any]) -> None:
    """Another test's `search` must not be faked in place of the target's, which would then run."""
    heap.freeze(only=list(reached.values()))
    # Tables of tools are looked for in the user's modules, so these show only what is in reach.
    for name, module in user_code.user_modules().items():
        if id(vars(module)) not in reached:
            sys.modules[name] = stand_in = ModuleType(name)
            vars(stand_in).update(
                {k: v for k, v in vars(module).items() if id(v) in reached or k.startswith("__")},
                __getattr__=partial(getattr, module),
            )
