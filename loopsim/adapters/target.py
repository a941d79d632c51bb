"""Turns TARGET into a Python object, or into the path of a script."""

from __future__ import annotations

import inspect
import os
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from loopsim.errors import UsageError, did_you_mean

_FORMS = "TARGET is file.py:name, file.py:Class.method, package.module:name or script.py."
_PROGRAM = "--script "


class Method(NamedTuple):
    """A method that is still in need of an instance."""

    owner: type
    name: str


@dataclass(frozen=True)
class Location:
    """Where a target is. A script has a file and no name."""

    file: Path | None
    module: str | None
    name: str | None

    @classmethod
    def parse(cls, text: str) -> Location:
        if text.startswith(_PROGRAM):
            return cls(_installed(text.removeprefix(_PROGRAM)), None, None)
        place, colon, name = text.rpartition(":")
        if not colon or text.endswith(".py") or os.path.isfile(text):
            place, name = text, ""
        if place.endswith(".py") or os.sep in place:
            return cls(_existing(Path(place)), None, name or None)
        if not name or not all(part.isidentifier() for part in place.split(".")):
            raise UsageError(f"Cannot make sense of the target {text!r}. {_FORMS}")
        return cls(None, place, name)

    @property
    def is_script(self) -> bool:
        return self.name is None

    def extend_path(self) -> None:
        """Let the target import its neighbours, as it does when its author runs it."""
        folders = [os.getcwd()]
        if self.file:
            root, dotted = _package_of(self.file)
            # A package's folder goes last: its modules may be named like the standard library's.
            if "." in dotted and not self.is_script:
                sys.path.append(str(self.file.parent))
                folders.append(str(root))
            else:
                folders += [str(root), str(self.file.parent)]
        for folder in folders:
            sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]

    def load(self) -> tuple[ModuleType, Any]:
        """The target's module and the object in it."""
        self.extend_path()
        module = _import_file(self.file) if self.file else _import_module(self.module or "")
        found: Any = module
        for part in (self.name or "").split("."):
            try:
                owner, found = found, getattr(found, part)
            except AttributeError:
                raise UsageError(self._missing(part, found, module)) from None
        if inspect.isclass(owner) and inspect.isfunction(inspect.getattr_static(owner, part, None)):
            return module, Method(owner, part)
        return module, found

    def _missing(self, name: str, owner: Any, module: ModuleType) -> str:
        public = [each for each in dir(owner) if not each.startswith("_")]
        own = [
            n for n in public if getattr(vars(module).get(n), "__module__", "") == module.__name__
        ]
        hint = did_you_mean(name, public) or (f" It defines: {', '.join(own[:12])}." if own else "")
        return f"{self.file.name if self.file else self.module} has no {name!r}.{hint}"


def _existing(file: Path) -> Path:
    if file.is_file():
        return file.resolve()
    neighbours = [str(file.with_name(other.name)) for other in file.parent.glob("*.py")]
    raise UsageError(f"No such file: {file}.{did_you_mean(str(file), neighbours) or ' ' + _FORMS}")


def _installed(command: str) -> Path:
    """The launcher that pip wrote for a program, which is itself a Python script."""
    name = next(iter(command.split()), "")
    found = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if found is None:
        hint = did_you_mean(name, os.listdir(sysconfig.get_path("scripts")))
        raise UsageError(f"--script: no program {name!r} is installed beside loopsim.{hint}")
    with open(found, "rb") as file:
        if b"python" not in b"".join(file.read(1000).splitlines()[:2]):
            raise UsageError(f"--script: {found} is not Python. Run it as `loopsim run -- {name}`.")
    return Path(found).resolve()


def _package_of(file: Path) -> tuple[Path, str]:
    root, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (root / "__init__.py").exists() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    return root, ".".join(parts)


def _import_file(file: Path) -> ModuleType:
    _, name = _package_of(file)
    known = sys.modules.get(name)
    if known is not None and os.path.realpath(getattr(known, "__file__", None) or "") == str(file):
        return known
    if "." in name and "." not in file.stem:
        return import_module(name)
    name = name if known is None else f"{name}_target"
    spec = spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise UsageError(f"{file} is not a Python file. {_FORMS}")
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"No module named {name!r} can be imported here. {_FORMS}") from None
        raise
