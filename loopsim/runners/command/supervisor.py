"""Starts one command in its world, and ends its process tree when its own standard input closes.

That pipe closes however loopsim ends, even by SIGKILL. This file runs as a script before every
run, so it imports as little as it can: `supervisor.py FOLDER STDIN STDOUT STDERR COMMAND...`, with
three descriptors. It prints the command's exit status, and lives as long as any descendant does.
"""

import _thread
import os
import pickle
import signal
import sys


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
    folder, descriptors, command = sys.argv[1], list(map(int, sys.argv[2:5])), sys.argv[5:]
    with open(os.path.join(folder, "world"), "rb") as file:
        sys.path += pickle.load(file)
        world = pickle.load(file)
    from loopsim.world import processes

    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    try:
        world.enter(folder)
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
    if sys.platform != "linux":
        processes.kill(-leader)
    processes.end_descendants(os.getpid())


if __name__ == "__main__":
    main()
