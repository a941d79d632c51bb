"""Describes what the caller got when the target returned, raised or exited."""

from __future__ import annotations

import traceback
from collections.abc import Set
from dataclasses import dataclass, field, replace
from typing import Any

from loopsim.adapters.frameworks import Recovery
from loopsim.contract import Outcome
from loopsim.engine.snapshot import Snapshot
from loopsim.runners.python.output import Output, as_text
from loopsim.runners.python.process import raised_at
from loopsim.secrets import redact
from loopsim.trace import Ending
from loopsim.world.environment import printable
from loopsim.world.seal import SealError

_LAST_ITEMS = 200
_MESSAGE_CHARS = 500
_LONGEST_CHAIN = 50


@dataclass
class Yields:
    """What a generator has given so far."""

    items: list[Any] = field(default_factory=list)
    before_last_call: int = 0


def of_call(
    ending: Ending, markers: Set[str], value: Any, error: BaseException | None, yields: Yields
) -> Ending:
    if isinstance(error, SystemExit) and not error.code:  # a `main` that ends well
        error = None
    seen, items = Snapshot(markers), yields.items
    final = items[-1] if value is None and items else value
    ending = replace(
        ending,
        value=seen.take(value if error is None else error),
        yielded=tuple(map(seen.take, items[-_LAST_ITEMS:])),
        last_words=tuple(map(seen.take, items[yields.before_last_call :][-_LAST_ITEMS:])),
        done=final.done if isinstance(final, Outcome) else None,
    )
    seen.take(items)
    return _with_error(replace(ending, kept=frozenset(seen.found)), error)


def of_script(
    ending: Ending, markers: Set[str], error: BaseException | None, output: Output
) -> Ending:
    seen = Snapshot(markers)
    seen.found |= output.markers & markers
    printed, recent = as_text(output.printed), as_text(output.recent)
    ending = replace(ending, value=seen.take(printed), last_words=(redact(recent),))
    if not isinstance(error, SystemExit):
        seen.scan("".join(traceback.format_exception_only(error)))
    elif isinstance(error.code, int | None):
        ending, error = replace(ending, exit_code=error.code or 0), None
    else:
        ending, error = replace(ending, exit_code=1, message=seen.take(str(error.code))), None
    return _with_error(replace(ending, kept=frozenset(seen.found)), error)


def with_recovery(ending: Ending, markers: Set[str], recovery: Recovery | None) -> Ending:
    if recovery is None:
        return ending
    behind = Snapshot(markers)
    behind.take(recovery.work)
    recoverable = frozenset(behind.found - ending.kept)
    return replace(ending, recoverable=recoverable, accessor=recovery.accessor)


def _with_error(ending: Ending, error: BaseException | None) -> Ending:
    if error is None:
        return ending
    chain = _chain(error)
    # A library may have wrapped the seal's refusal, whose message has the remedy.
    refused = [each for each in chain if isinstance(each, SealError)]
    message = " ".join(dict.fromkeys(map(str, [*refused[:1], error])))
    return replace(
        ending,
        exception=type(error).__name__,
        message=printable(message)[:_MESSAGE_CHARS],
        raised_at=raised_at(error),
        causes=tuple(type(each).__name__ for each in chain),
    )


def _chain(error: BaseException) -> list[BaseException]:
    """The error and those behind it. Of a very long chain, only the two ends."""
    chain, seen = [error], {id(error)}
    for each in chain:
        grouped = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        for linked in (each.__cause__, each.__context__, *grouped):
            if linked is not None and id(linked) not in seen:
                seen.add(id(linked))
                chain.append(linked)
    half = _LONGEST_CHAIN // 2
    return chain if len(chain) <= _LONGEST_CHAIN else chain[:half] + chain[-half:]
