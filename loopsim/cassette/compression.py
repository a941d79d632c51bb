"""Decompression that stops at a limit."""

from __future__ import annotations

import gzip
import io
import zlib
from importlib import import_module

MAX_BYTES = 128 * 1024 * 1024
_PACKAGES = {"br": "brotli", "zstd": "zstandard"}


def decompress(data: bytes, encoding: str = "", limit: int = MAX_BYTES) -> bytes:
    """Recorders often keep the header of a body that they have decoded, so the bytes decide."""
    encoding = "gzip" if data.startswith(b"\x1f\x8b") else encoding.strip().lower()
    if encoding not in ("gzip", "deflate", *_PACKAGES) or _is_plain(data, encoding):
        return data
    try:
        plain = _inflate(data, encoding, limit + 1)
    except ImportError:
        raise ValueError(f"{encoding} data needs `pip install {_PACKAGES[encoding]}`") from None
    except Exception as error:  # each library has errors of its own
        raise ValueError(f"the {encoding} data is truncated or damaged ({error})") from error
    if len(plain) > limit:
        raise ValueError(f"it decompresses to more than the limit of {MAX_BYTES >> 20} MiB")
    return plain


def _is_plain(data: bytes, encoding: str) -> bool:
    if encoding == "gzip":
        return not data.startswith(b"\x1f\x8b")
    return isinstance(text_or_bytes(data), str)


def text_or_bytes(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _inflate(data: bytes, encoding: str, most: int) -> bytes:
    if encoding == "gzip":
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(most)
    if encoding == "deflate":
        return zlib.decompressobj().decompress(data, most)
    library = import_module(_PACKAGES[encoding])
    if encoding == "br":
        return bytes(library.Decompressor().process(data, output_buffer_limit=most))
    return bytes(library.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(most))
