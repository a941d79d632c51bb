"""Writing a file that users keep. Whatever goes wrong, the old one is there or the new one is."""

from __future__ import annotations

import os
import shutil
import threading
from pathlib import Path

from loopsim.errors import UsageError


def check_writable(file: str | Path) -> None:
    """Raise `UsageError` now, before a run is spent, if the file could not be saved after it."""
    path = Path(os.path.realpath(file))
    if os.path.isdir(path) or os.fspath(file).endswith(("/", os.sep)):
        raise UsageError(f"Cannot write {file}: it is a folder.")
    if os.path.exists(file) and not os.access(file, os.W_OK):
        raise UsageError(f"Cannot write {file}: it is read-only.")
    if _is_stream(file):
        return
    folder = next(parent for parent in path.parents if os.path.exists(parent))
    trial = _draft_for(folder / path.name)
    try:
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror} ({folder}).") from None


def write_atomically(file: str | Path, content: str | bytes, *, durable: bool = True) -> None:
    """Text is saved as UTF-8. Missing folders are made, and a link or a mode is kept."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    path = Path(os.path.realpath(file))
    draft = _draft_for(path)
    try:
        if _is_stream(file):
            Path(file).write_bytes(data)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as stream:
            stream.write(data)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}. It was left as it was.") from None
    finally:
        if os.path.exists(draft):
            draft.unlink()


def _is_stream(file: str | Path) -> bool:
    """Such as /dev/stdout, which must be written to and not replaced."""
    special = os.path.exists(file) and not os.path.isfile(file)
    return special or os.path.abspath(file).startswith(("/dev/std", "/dev/fd/"))


def _draft_for(path: Path) -> Path:
    return path.with_name(f".{path.name[:60]}.{os.getpid()}-{threading.get_native_id()}.tmp")
