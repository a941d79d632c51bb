"""Lets tiktoken count where it has no vocabulary, which a run could not download.

A token is then a short word, or a piece of a long one. Text comes back whole from its tokens.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

_PIECE = re.compile(r" ?[A-Za-z]{1,8}|\d{1,3}| ?[!-/:-@\[-`{-~]{1,3}|\s{1,16}|.", re.DOTALL)
_ONLY_BYTES = {bytes([byte]): byte for byte in range(256)}


class _NotDownloaded(OSError):
    pass


class _Estimate(dict[str, int]):
    """Stands in for tiktoken's native core. A piece gets its number when it is first seen."""

    def __init__(self, special: dict[str, int]) -> None:
        self._texts = {number: text for text, number in special.items()}

    def __missing__(self, piece: str) -> int:
        number = len(self)
        while number in self._texts:
            number += 1
        self[piece], self._texts[number] = number, piece
        return number

    def encode(self, text: str, *_: object) -> list[int]:
        return list(map(self.__getitem__, _PIECE.findall(text)))

    encode_ordinary = encode

    def encode_single_token(self, piece: bytes) -> int:
        return self[piece.decode(errors="replace")]

    def decode_bytes(self, tokens: Iterable[int]) -> bytes:
        return "".join(self._texts.get(token, "?") for token in tokens).encode(errors="replace")

    def decode_single_token_bytes(self, token: int) -> bytes:
        return self.decode_bytes([token])


def estimate_without_download(encodings: Any) -> None:
    """`encodings` is the module `tiktoken_ext.openai_public`."""
    from importlib import import_module

    load, core = import_module("tiktoken.load"), import_module("tiktoken.core")
    read_file, build = load.read_file, core.Encoding.__init__

    def read_local_file(path: str) -> Any:
        if "://" in path:
            raise _NotDownloaded(f"loopsim does not download {path}")
        return read_file(path)

    def build_or_estimate(self: Any, name: str, **parts: Any) -> None:
        estimated = parts["mergeable_ranks"] is _ONLY_BYTES
        build(self, name, **parts | ({"explicit_n_vocab": None} if estimated else {}))
        if estimated:
            self._core_bpe = _Estimate(parts["special_tokens"])

    vars(load)["read_file"], core.Encoding.__init__ = read_local_file, build_or_estimate
    for name in ("load_tiktoken_bpe", "data_gym_to_mergeable_bpe_ranks"):
        setattr(encodings, name, _or_only_bytes(getattr(encodings, name)))


def _or_only_bytes(load: Callable[..., Any]) -> Callable[..., Any]:
    def loading(*args: Any, **options: Any) -> Any:
        try:
            return load(*args, **options)
        except _NotDownloaded:
            return _ONLY_BYTES

    return loading
