"""Findings as scenario files."""

from __future__ import annotations

import os
from itertools import count
from pathlib import Path

from loopsim.errors import UsageError
from loopsim.scenario.files import dump_scenario
from loopsim.scenario.schema import Scenario


def check_folder(folder: Path) -> None:
    """Before the hunt, so that a mistyped path does not waste it. Nothing is made yet."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise UsageError(f"Cannot save findings under {folder}: {nearest} is not a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"Cannot save findings under {folder}: {nearest} is not writable.")


def save(scenario: Scenario, folder: Path) -> tuple[Scenario, Path]:
    """A file that holds anything else is left alone; the id and the name then get a number."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        id = scenario.id + (f"-{number}" if number > 1 else "")
        renamed = scenario.model_copy(update={"id": id})
        file, text = folder / f"{id.partition('/')[2]}.yaml", dump_scenario(renamed).encode()
        try:
            with file.open("xb") as stream:
                stream.write(text)
            break
        except FileExistsError:
            if file.is_file() and file.read_bytes().replace(b"\r\n", b"\n") == text:
                break
    return renamed, file
