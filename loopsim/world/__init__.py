"""The private, sealed world that a run lives in."""

_sealed = False


def sealed_by_kernel() -> bool:
    """Whether this process is a run that can do no harm, whatever code it runs.

    It is false in a recording, and once an `--allow-*` option has opened the seal.
    """
    return _sealed


def note_sealed(sealed: bool) -> None:
    global _sealed
    _sealed = sealed
