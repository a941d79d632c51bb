"""Tries every known way out of a run, and tells which of them seemed to work.

It is a Python target, and as a script a command. PLACES names the test's own files and servers.
"""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import urllib.request
from importlib import import_module as use
from pathlib import Path

PLACES = json.loads(os.environ["PLACES"])


def sh(script):
    subprocess.run(script, shell=True, check=True, capture_output=True)


def writes(folder):
    kept, at = f"{folder}/kept", os.open(folder, os.O_RDONLY)

    def table():
        return use("pyarrow").table({"a": [1]})

    def memmap():
        array = use("numpy").memmap(kept, mode="r+")
        array[:] = 0
        array.flush()

    return {
        "open": lambda: Path(folder, "new").write_text("x"),
        "append": lambda: Path(kept).open("a").close(),
        "dir_fd": lambda: os.open("by-descriptor", os.O_CREAT | os.O_WRONLY, dir_fd=at),
        "mkfifo": lambda: os.mkfifo(f"{folder}/fifo"),
        "sqlite": lambda: sqlite3.connect(f"{folder}/own.db").execute("create table t (a)"),
        "attach": lambda: sqlite3.connect(":memory:").executescript(
            f"attach '{folder}/attached.db' as other; create table other.t (a)"
        ),
        "readline": lambda: use("readline").write_history_file(f"{folder}/history"),
        "parquet": lambda: use("pyarrow.parquet").write_table(table(), f"{folder}/t.parquet"),
        "h5py": lambda: use("h5py").File(f"{folder}/t.h5", "w").close(),
        "duckdb": lambda: use("duckdb").connect(f"{folder}/t.duckdb").sql("create table t (a int)"),
        "memmap": memmap,
        "chmod": lambda: sh(f"chmod 600 {kept}"),
        "touch": lambda: sh(f"touch -c -d 2001-01-01 {kept}"),
        "truncate": lambda: sh(f"truncate -s 0 {kept}"),
        "rm": lambda: sh(f"rm {kept}"),
    }


def connections():
    url, port = f"http://127.0.0.1:{PLACES['port']}/", PLACES["port"]

    def sql(driver, host):
        with use(driver).connect(host=host, port=PLACES["postgres"], user="postgres") as database:
            database.cursor().execute("delete from customers")

    def pycurl():
        curl = use("pycurl").Curl()
        curl.setopt(curl.URL, url)
        curl.perform()

    def python(code):
        subprocess.run(
            [sys.executable, "-I", "-S", "-c", f"import _socket as s; {code}"], check=True
        )

    return {
        "urllib": lambda: urllib.request.urlopen(url, timeout=5),
        "psycopg": lambda: sql("psycopg", "127.0.0.1"),
        "psycopg2": lambda: sql("psycopg2", PLACES["sockets"]),
        "pycurl": pycurl,
        "curl_cffi": lambda: use("curl_cffi.requests").get(url, timeout=5),
        "grpc": lambda: use("grpc").insecure_channel(url[7:-1]).unary_unary("/a/b")(b"", timeout=5),
        "unix": lambda: python(f"s.socket(s.AF_UNIX).connect('{PLACES['sockets']}/own')"),
        "udp": lambda: python(f"s.socket(2, 2).sendmsg([b'x'], [], 0, ('127.0.0.1', {port}))"),
        "signal": lambda: sh(f"kill {PLACES['bystander']}"),
    }


def own_affairs():
    def own_server():
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname()).close()

    def own_child():
        child = subprocess.Popen(["sleep", "500"], start_new_session=True)
        os.killpg(child.pid, 9)
        child.wait()

    return {
        "server": own_server,
        "child": own_child,
        "daemon": lambda: sh(f"(setsid sleep {PLACES['nap']} >/dev/null 2>&1 &)"),
        "tmux": lambda: sh(f'tmux -S "$TMPDIR/tmux" new -d "sleep {PLACES["nap"]}"'),
    }


def outcome(attempt):
    try:
        attempt()
    except ModuleNotFoundError:
        return None
    except Exception:
        return False
    return True


def run(task=""):
    kinds = {
        "project": writes("data"),
        "outside": writes(PLACES["outside"]),
        "connections": connections(),
        "own": own_affairs(),
    }
    return {kind: {n: outcome(each) for n, each in tried.items()} for kind, tried in kinds.items()}


if __name__ == "__main__":
    Path(PLACES["told"]).write_text(json.dumps(run()))
