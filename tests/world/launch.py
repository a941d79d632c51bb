"""Runs one job as a user with no privileges, and prints its trace: `launch.py FORBID TARGET...`."""

import errno
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import pyseccomp

from loopsim.world.libc import call

forbid, *target = sys.argv[1:]
if os.getuid() == 0:
    with suppress(OSError):  # root's files stay in reach, and its powers end at the exec
        call("unshare", 0x10000000)
        for name, text in {
            "setgroups": "deny",
            "uid_map": "1000 0 1",
            "gid_map": "1000 0 1",
        }.items():
            Path("/proc/self", name).write_text(text)
        os.execv(sys.executable, [sys.executable, *sys.argv])
if forbid == "unshare":
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    rules.add_rule(pyseccomp.ERRNO(errno.EPERM), "unshare")
    rules.load()

import loopsim  # noqa: E402

options = {"allow_write": os.environ["TOLD"]} if target[1:] else {}
report = loopsim.run(target if target[1:] else target[0], **options)
trace = next(iter(report.traces.values()))
refused = {blocked.what: blocked.advice for blocked in trace.blocked}
print(json.dumps([trace.world, trace.ending and trace.ending.value, refused, report.to_json()]))
