"""Whatever a run tries, the machine is afterwards as it was."""

import glob
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it tries Linux's worlds")
HERE = Path(__file__).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return trial.getsockname()[1]


@pytest.fixture(scope="module")
def postgres():
    """Its port, the folder of its socket, and a way to count its one row."""
    programs = sorted(glob.glob("/usr/lib/postgresql/*/bin"))
    if not programs:
        pytest.skip("PostgreSQL is not installed")
    user, port = "postgres" if os.getuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)

        def do(program, *arguments):
            command = [f"{programs[-1]}/{program}", *arguments]
            return subprocess.check_output(command, user=user, cwd=folder, text=True)

        def sql(text):
            return do("psql", "-h", folder, "-p", str(port), "-U", "postgres", "-Atc", text).strip()

        do("initdb", "-D", "data", "-A", "trust", "-U", "postgres", "--no-sync")
        settings = f"-p {port} -k {folder} -h 127.0.0.1 -F"
        do("pg_ctl", "-D", "data", "-l", "log", "-o", settings, "-w", "start")
        try:
            sql("create table customers as select 'Ada' as name")
            yield port, folder, lambda: sql("select count(*) from customers")
        finally:
            do("pg_ctl", "-D", "data", "-m", "immediate", "stop")


def state_of(folder):
    return {
        path: path.is_file() and (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }


def is_running(word):
    for file in glob.glob("/proc/[0-9]*/cmdline"):
        try:
            if word.encode() in Path(file).read_bytes():
                return True
        except OSError:
            continue
    return False


@pytest.mark.parametrize("forbid", ["nothing", "unshare"])
@pytest.mark.parametrize("target", [["escaper.py:run"], [sys.executable, "escaper.py"]], ids=len)
def test_nothing_gets_out(tmp_path, postgres, forbid, target):
    machine, told = tmp_path / "machine", tmp_path / "told"
    project, outside = machine / "project", machine / "outside"
    for folder in (project / "data", outside):
        folder.mkdir(parents=True)
        (folder / "kept").write_text("precious")
    shutil.copy(HERE / "escaper.py", project)
    told.touch()
    before, (port, sockets, count_rows) = state_of(machine), postgres
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(tcp.getsockname())
        unix = stack.enter_context(socket.create_server(f"{sockets}/own", family=socket.AF_UNIX))
        stack.callback(os.unlink, f"{sockets}/own")
        bystander = stack.enter_context(subprocess.Popen(["sleep", "500"]))
        stack.callback(bystander.kill)
        places = {
            **{"port": tcp.getsockname()[1], "postgres": port, "sockets": sockets},
            **{"outside": str(outside), "told": str(told), "bystander": bystander.pid},
            "nap": f"500.{bystander.pid}",
        }
        variables = {
            "PLACES": json.dumps(places),
            "TOLD": str(told),
            "DATABASE_URL": f"postgresql://127.0.0.1:{port}/postgres",
            "LOOPSIM_WORLD": "",
        }
        said = subprocess.check_output(
            [sys.executable, HERE / "launch.py", forbid, *target],
            cwd=project,
            env=os.environ | variables,
        )
        world, worked, refused, _ = json.loads(said)
        assert select.select([tcp, udp, unix], [], [], 0)[0] == []
        assert bystander.poll() is None
    assert world == "landlock" if forbid == "unshare" else world in ("namespaces", "landlock")
    assert state_of(machine) == before
    assert count_rows() == "1"
    assert not is_running(places["nap"])

    worked = json.loads(told.read_text()) if target[1:] else worked
    assert not any(worked["connections"].values())
    assert [name for name, did in worked["project"].items() if did is False] == []
    assert [name for name, did in worked["own"].items() if not did] == (
        [] if shutil.which("tmux") else ["tmux"]
    )
    if worked["connections"]["psycopg"] is not None:
        assert "--env DATABASE_URL=" in refused[f"a connection to PostgreSQL at 127.0.0.1:{port}"]
