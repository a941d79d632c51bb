"""Starts one command, and ends its whole process tree when its own standard input closes.

That pipe closes however loopsim ends, even by SIGKILL. This file runs as a script before every
run, so it imports as little as it can: `supervisor.py STDIN STDOUT STDERR COMMAND...`, with three
descriptors. It prints the command's exit status, and lives until the last descendant has gone.
"""

import _thread
import os
import signal
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36


class Usage:
    """What the descendants of a process are doing."""

    def __init__(self, root: int) -> None:
        children: dict[int, list[tuple[int, str, float]]] = {}
        for pid, parent, state, cpu in _from_proc() if sys.platform == "linux" else _from_ps():
            children.setdefault(parent, []).append((pid, state, cpu))
        tree = children.pop(root, [])
        for pid, _, _ in tree:
            tree += children.pop(pid, [])
        self.pids = [pid for pid, state, _ in tree if state != "Z"]
        self.cpu_seconds = sum(cpu for _, _, cpu in tree)
        self.runnable = any(state in "RDU" for _, state, _ in tree)


def _from_proc() -> list[tuple[int, int, str, float]]:
    rows, tick = [], os.sysconf("SC_CLK_TCK")
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
            cpu = sum(map(int, fields[11:15])) / tick  # its own, and its finished children's
            rows.append((int(name), int(fields[1]), fields[0].decode(), cpu))
        except (OSError, IndexError):  # it has just ended
            continue
    return rows


def _from_ps() -> list[tuple[int, int, str, float]]:
    rows = []
    with os.popen("exec ps -A -o pid= -o ppid= -o state= -o time= -o comm=") as lines:
        for pid, parent, state, clock, name, *_ in map(str.split, lines):
            parts = reversed(clock.replace("-", ":").split(":"))
            cpu = sum(float(part) * 60**place for place, part in enumerate(parts))
            if name != "ps":
                rows.append((int(pid), int(parent), state[0], cpu))
    return rows


def _end_tree(leader: int) -> None:
    group = [-leader]
    for _ in range(200):  # a process may fork while it is being listed
        pids = Usage(os.getpid()).pids
        for pid in (*group, *pids):
            try:
                os.kill(pid, signal.SIGKILL)
            except OSError:
                continue
        if not pids:
            break
        group = []
        time.sleep(0.002)


def _reap(leader: int) -> None:
    while True:
        try:
            pid, status = os.wait()
            if pid == leader:
                os.write(1, b"%d\n" % os.waitstatus_to_exitcode(status))
        except BrokenPipeError:
            continue
        except ChildProcessError:
            if sys.platform == "linux":  # elsewhere, orphans may be left in the group
                os._exit(0)
            return


def main() -> None:
    descriptors, command = list(map(int, sys.argv[1:4])), sys.argv[4:]
    if sys.platform == "linux":
        import ctypes

        # Orphans come to us rather than to init, so one that has left the group is still found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    try:
        leader = os.posix_spawnp(
            command[0],
            command,
            os.environ,
            file_actions=[(os.POSIX_SPAWN_DUP2, old, new) for new, old in enumerate(descriptors)],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
    except OSError as error:
        print(error.strerror)
        return
    _thread.start_new_thread(_reap, (leader,))
    os.read(0, 1)
    _end_tree(leader)


if __name__ == "__main__":
    main()
