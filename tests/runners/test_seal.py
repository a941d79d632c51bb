"""Nothing that the target does reaches the world, unless an option allows it."""

import http.server
import threading

import pytest
from harness import play, run_suite, write_agent

SOURCE = """
import asyncio, multiprocessing, os, pathlib, shutil, socket, sqlite3, subprocess, sys, tempfile
import urllib.request
from loopsim.messages import Message, Request

def run(task, model, tools, code):
    model.complete(Request([Message("user", task)]))
    try:
        return eval(code)
    except Exception as error:
        return repr(error)

async def fetch(url):
    import httpx2
    async with asyncio.timeout(90), httpx2.AsyncClient() as client:
        return (await client.get(url)).text

async def spawn():
    async with asyncio.timeout(90):
        child = await asyncio.create_subprocess_exec("sleep", "0.2")
        return await child.wait()
"""


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.hits += 1
            threading.Event().wait(0.05)
            self.send_response(200)
            self.send_header("content-length", "4")
            self.end_headers()
            self.wfile.write(b"real")

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as started:
        started.hits, started.url = 0, f"http://127.0.0.1:{started.server_port}/"
        threading.Thread(target=started.serve_forever, args=(0.02,), daemon=True).start()
        yield started
        started.shutdown()


def attempt(folder, code, **options):
    agent = write_agent(folder, SOURCE)
    options["arg"] = {"code": code}
    _, trace = play(f"{agent}:run", (), opening=(), expect="finish", options=options)
    return trace.ending.value


def test_the_scratch_folders_can_be_written(tmp_path):
    code = "[(pathlib.Path(p) / 'x').write_text('abc') for p in (pathlib.Path.home(), tempfile.mkdtemp())]"  # noqa: E501
    assert attempt(tmp_path, code) == [3, 3]


def test_allow_write_covers_only_its_path(tmp_path):
    (tmp_path / "out").mkdir()
    code = f"open('{tmp_path}/out/a', 'w').close() or open('{tmp_path}/outside', 'w')"
    attempt(tmp_path, code, allow_write=tmp_path / "out")
    assert (tmp_path / "out/a").exists()
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize(
    "code", ["urllib.request.urlopen('{}').read()", "asyncio.run(fetch('{}'))"]
)
def test_the_network_is_closed_until_a_host_is_allowed(tmp_path, server, code):
    assert attempt(tmp_path, code.format(server.url)) != "real"
    assert attempt(tmp_path, code.format(server.url), allow_host="other.invalid") != "real"
    assert server.hits == 0
    assert attempt(tmp_path, code.format(server.url), allow_host="127.0.0.1") == "real"


def test_a_name_is_not_even_looked_up(tmp_path):
    said = attempt(tmp_path, "socket.socket().connect(('tools.invalid', 7))")
    assert "--allow-host tools.invalid" in said


@pytest.mark.parametrize(
    "code",
    [
        "subprocess.run(['sleep', '0.2'], timeout=90).returncode",
        "asyncio.run(spawn())",
        "(p := multiprocessing.Process(target=int), p.start(), p.join(90), p.exitcode)[3]",
    ],
)
def test_a_subprocess_does_not_trip_a_deadline(tmp_path, code):
    assert attempt(tmp_path, code) == 0


def test_keys_are_dummies_and_settings_are_kept(tmp_path, monkeypatch):
    names = ("OPENAI_API_KEY", "STRIPE_SECRET", "MAX_TOKENS")
    for name, value in zip(names, ("sk-real-key-123", "very-secret-456", "4096"), strict=True):
        monkeypatch.setenv(name, value)
    code = f"[os.environ[name][::-1] for name in {names}]"
    *keys, setting = (value[::-1] for value in attempt(tmp_path, code))
    assert all("dummy" in key for key in keys)
    assert setting == "4096"


def test_a_key_from_the_agents_own_file_stays_out_of_the_report(tmp_path):
    agent = write_agent(tmp_path, "def run(task):\n    raise ValueError('sk-proj-' + 'k' * 30)")
    report = run_suite(f"{agent}:run")
    assert "ValueError" in report.to_json()
    assert "kkkk" not in report.to_json()


def test_a_stop_that_the_seal_caused_is_not_a_pass(tmp_path):
    agent = write_agent(
        tmp_path,
        """
        import socket
        from loopsim.messages import Message, ModelError, Request

        def run(task, model, tools):
            while True:
                try:
                    return model.complete(Request([Message("user", task)])).text
                except ModelError:
                    socket.create_connection(("alerts.invalid", 7))
        """,
    )
    result = run_suite(f"{agent}:run", k="server-error").scenarios[0]
    assert result.verdict == "error"
    assert "--allow-host alerts.invalid" in result.reason


def test_models_may_be_listed_while_the_target_is_imported(tmp_path):
    listing = "\nMODELS = urllib.request.urlopen('http://provider.invalid/v1/models').read()"
    agent = write_agent(tmp_path, SOURCE + listing)
    options = {"arg": {"code": "MODELS.decode()"}}
    _, trace = play(f"{agent}:run", (), opening=(), expect="finish", options=options)
    assert '"data"' in trace.ending.value
