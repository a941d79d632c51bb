"""Reads a command's words into its function's parameters, which are annotated with `Word`.

It is built on argparse because agents pin click and typer, and loopsim shares their environment.
"""

from __future__ import annotations

import inspect
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin


class Word(NamedTuple):
    names: str  # such as "-o --output"; empty for an argument
    metavar: str
    help: str


def parser_for(name: str, command: Callable[..., None]) -> ArgumentParser:
    parser = ArgumentParser(
        f"loopsim {name}",
        usage="%(prog)s [arguments] [options]",
        description=inspect.getdoc(command),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    for parameter in inspect.signature(command, eval_str=True).parameters.values():
        kind, word = get_args(parameter.annotation)
        kind = get_args(kind)[0] if get_origin(kind) is UnionType else kind
        is_list, required = get_origin(kind) is list, parameter.default is parameter.empty
        how: dict[str, Any] = {"type": get_args(kind)[0] if is_list else kind}
        how |= {"metavar": word.metavar, "default": None if required else parameter.default}
        if not word.names:
            parser.add_argument(
                parameter.name, nargs="*" if is_list else None, help=word.help, **how
            )
            continue
        how |= {"action": "append" if is_list else "store", "required": required}
        how = {"action": "store_true", "default": parameter.default} if kind is bool else how
        parser.add_argument(*word.names.split(), dest=parameter.name, help=word.help, **how)
    return parser


def parse(parser: ArgumentParser, words: Sequence[str]) -> dict[str, Any]:
    """What follows `--` is left out. The word after an option is its value, whatever it is."""
    takes_value = {flag for flag, action in flags_of(parser).items() if action.nargs != 0}
    own, rest = [], iter(words)
    for word in iter(lambda: next(rest, "--"), "--"):
        value = next(rest, None) if word in takes_value else None
        own.append(word if value is None else f"{word}={value}")
    return vars(parser.parse_intermixed_args(own))


def flags_of(parser: ArgumentParser) -> dict[str, Any]:
    return dict(parser._option_string_actions)
