"""Uses each dependency once, with no SDK. CI runs it on the lowest versions that loopsim allows."""

import http.client
import json
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from harness import EXAMPLES, ROOT, cli, write_agent

from loopsim import prices
from loopsim.cassette.compression import decompress
from loopsim.messages import Usage

ASK = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}


def said_by(*arguments, status=0, **options):
    done = cli(*arguments, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@contextmanager
def served(*flags):
    command = [sys.executable, "-m", "loopsim", "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stdout if "OPENAI_BASE_URL" in line)
            yield line.split("/")[2]
        finally:
            server.terminate()


def post(address, path, body):
    link = http.client.HTTPConnection(address)
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    link.request("POST", path, json.dumps(body), headers)
    return json.load(link.getresponse())


def test_the_commands_explain_themselves():
    assert "--allow-host" in said_by("run", "--help")
    assert "endless-tools" in said_by("list")
    assert "Model calls" in said_by("inspect", ROOT / "cassettes/librarian.yaml")
    assert "--seed" in cli("run", "agent.py", "--seed", "many").stderr


def test_a_suite_is_sealed_and_gives_every_format(tmp_path):
    shutil.copy(EXAMPLES / "patterns/tool_loop.py", tmp_path)
    formats = ("json", "junit", "html", "markdown")
    flags = [word for name in formats for word in (f"--{name}", name)]
    said = said_by("run", "tool_loop.py:Guarded", "-k", "endless-tools", *flags, cwd=tmp_path)
    assert all("endless-tools" in (tmp_path / name).read_text("utf-8") for name in formats)
    assert sys.platform != "linux" or "sealed by" in said


def test_a_hunt_finds_a_runaway(tmp_path):
    shutil.copy(EXAMPLES / "patterns/tool_loop.py", tmp_path)
    said_by("hunt", "tool_loop.py:Unguarded", "--budget", "20", status=1, cwd=tmp_path)
    assert list(tmp_path.glob("loopsim-findings/*"))


def test_a_client_with_its_own_sockets_is_answered(tmp_path, loopsim):
    agent = write_agent(
        tmp_path,
        f"""
        import socket

        def run(task):
            with socket.create_connection(("model.invalid", 80)) as link:
                body = {json.dumps(ASK).encode()}
                head = b"POST /v1/chat/completions HTTP/1.1\\r\\nhost: model.invalid\\r\\n"
                head += b"connection: close\\r\\ncontent-length: %d\\r\\n\\r\\n" % len(body)
                link.sendall(head + body)
                return link.makefile().read()
        """,
    )
    assert len(loopsim.play(f"{agent}:run", "healthy/direct-answer").trace.model_calls) == 1


def test_the_servers_answer():
    with ExitStack() as stack:
        provider = stack.enter_context(served())
        gateway = stack.enter_context(served("--upstream", f"http://{provider}"))
        assert post(gateway, "/v1/chat/completions", ASK)["choices"]
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        assert post(provider, "/mcp", call)["result"]["tools"][0]["inputSchema"]
        call |= {"method": "tools/call", "params": {"name": "none", "arguments": {}}}
        assert post(provider, "/mcp", call)["result"]["isError"]


def test_prices_are_known():
    assert prices.price(Usage(1_000_000, 0), "gpt-4o") == pytest.approx(2.5)
    assert prices.context_window("gpt-4.1") > prices.USUAL_WINDOW


@pytest.mark.parametrize(("package", "encoding"), [("brotli", "br"), ("zstandard", "zstd")])
def test_a_compressed_body_is_read(package, encoding):
    body = json.dumps([ASK] * 50).encode()
    assert decompress(pytest.importorskip(package).compress(body), encoding) == body
