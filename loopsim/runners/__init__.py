"""What executes a run: job in, trace out."""

import os


class Closed(Exception):
    """The runner was closed while a run was under way."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
