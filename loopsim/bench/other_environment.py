"""Runs one suite, here or under another environment's Python, which then runs this module."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from loopsim.api import run_plans
from loopsim.config import Plan
from loopsim.errors import UsageError
from loopsim.options import Options
from loopsim.secrets import redact
from loopsim.suite.schedule import OnProgress
from loopsim.verdict.report import Report

_MODULE = "loopsim.bench.other_environment"


def run_here(plan: Plan, on_progress: OnProgress = lambda done, total, what: None) -> Report:
    try:
        (report,) = run_plans([plan], on_progress)
    except UsageError:
        raise
    except Exception as error:  # the other rows still get their turn
        raise UsageError(redact(f"loopsim failed on this target: {error!r}")) from error
    return report


def run_in_environment(plan: Plan, environment: Path) -> Report:
    """`environment` is a virtual environment's folder, or a Python interpreter."""
    python = interpreter(environment)
    order = {"target": plan.target, "options": asdict(plan.options), "folder": plan.folder}
    with tempfile.TemporaryDirectory(prefix="loopsim-") as scratch:
        answer = Path(scratch, "report.json")
        # -P keeps the user's files from standing in for the modules that loopsim imports.
        said = _communicate([python, "-P", "-m", _MODULE, str(answer)], order)
        try:
            return Report.model_validate_json(answer.read_bytes())
        except (OSError, ValueError):
            pass
    if "No module named 'loopsim" in said or "Unknown option: -P" in said:
        said = f"{environment} needs Python 3.11 or later, with this version of loopsim installed."
    elif "Traceback" in said or not said:
        said = f"loopsim could not run in {environment}. {said.rpartition(chr(10))[2]}"
    raise UsageError(redact(said.strip()))


def interpreter(environment: Path) -> str:
    inside = (environment / name for name in ("bin/python", "Scripts/python.exe", "python.exe"))
    for place in (*inside, environment):
        if found := shutil.which(place.absolute()):
            return found  # not resolved: a virtual environment's Python is a link
    raise UsageError(f"There is no Python environment at {environment}.")


def _communicate(command: list[str], order: object) -> str:
    try:
        child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,  # so that Ctrl-C reaches it once, from here
        )
    except OSError as error:
        raise UsageError(f"Cannot start {command[0]}: {error.strerror}.") from None
    with child:
        try:
            return child.communicate(json.dumps(order, default=str))[1].strip()
        except KeyboardInterrupt:
            if os.name == "posix":
                child.send_signal(signal.SIGINT)
            child.wait()
            raise


def _serve(answer: Path) -> None:
    order = json.load(sys.stdin)
    try:
        plan = Plan(order["target"], Options(**order["options"]), folder=Path(order["folder"]))
        answer.write_text(run_here(plan).to_json(), encoding="utf-8")
    except UsageError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("its run was interrupted")


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
