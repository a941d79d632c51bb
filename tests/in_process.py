"""The command line without a new interpreter, whose start costs more than most of these tests."""

import io
import signal
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest.mock import patch

from harness import ROOT

from loopsim.cli import main


def cli(*arguments, cwd=ROOT):
    argv = ["loopsim", *map(str, arguments)]
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    handler, status = signal.getsignal(signal.SIGTERM), 0
    with patch.object(sys, "argv", argv), chdir(cwd), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as end:
            status = end.code
        signal.signal(signal.SIGTERM, handler)
    said = (stream.buffer.getvalue().decode() for stream in (out, err))
    return subprocess.CompletedProcess(argv, status, *said)
