"""A provider on loopback, for recordings to reach."""

import gzip
import select
import socket
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from loopsim.messages import Reply, StopReason, ToolCall, Usage
from loopsim.wire import HttpRequest, Provider

KEY = "planted-key-7f3a91c2"
COOKIE = "planted-cookie-55e1d0aa"
DROP, HANG = "drop", "hang"


def calling(name, arguments='{"q": "page"}', tokens=100):
    call = ToolCall(f"call_{time.monotonic_ns()}", name, arguments)
    return Reply("", (call,), StopReason.TOOL_CALLS, Usage(tokens, 10))


def searching(turns=2):
    def answer(request):
        turn = sum(message.role == "tool" for message in request.messages)
        if turn < turns:
            return calling("search", f'{{"q": "page {turn}"}}')
        return Reply("Done: naïve 日本語.", usage=Usage(200, 10))

    return answer


class Loopback(ThreadingHTTPServer):
    """`answer(request)` gives a reply, a failure, text, `DROP` or `HANG`."""

    tls = None
    tunnels_to = None  # as a proxy, the server to which it takes every CONNECT

    def __init__(self, answer=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer or searching()
        self.provider, self.requests, self.lock = Provider(), [], threading.Lock()
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "NO_PROXY": "127.0.0.1",
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), KEY),
        }
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def behind_tls(self, folder, host):
        """Returns the file of its certificate."""
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        name = f"subjectAltName={'IP' if host[0].isdigit() else 'DNS'}:{host}"
        command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=t"
        files = ["-keyout", key, "-out", certificate, "-addext", name]
        subprocess.run([*command.split(), *files], check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        return certificate

    def finish_request(self, request, address):
        with suppress(ssl.SSLError):
            connection = self.tls.wrap_socket(request, server_side=True) if self.tls else request
            super().finish_request(connection, address)

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        http = HttpRequest(self.command, server.url + self.path, self.headers, body)
        server.requests.append(http)
        if not Provider.handles(http.method, http.url):
            return self.reply(200, {"content-type": "text/plain"}, b"some notes")
        with server.lock:
            call = server.provider.accept(http)
        answer = call.rejection or server.answer(call.request)
        if answer in (DROP, HANG):
            server.closing.wait(60 if answer == HANG else 0)
            self.close_connection = True
            return
        answer = Reply(answer, usage=Usage(100, 10)) if isinstance(answer, str) else answer
        with server.lock:
            response = server.provider.respond(call, answer)
        self.reply(response.status, response.headers, b"".join(p for _, p in response.body))

    do_GET = do_POST

    def do_CONNECT(self):
        self.server.requests.append(self.path)
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with socket.create_connection(self.server.tunnels_to.server_address) as far:
            ends = {far: self.connection, self.connection: far}
            with suppress(ConnectionError):
                while data := (end := select.select(ends, [], [])[0][0]).recv(65536):
                    ends[end].sendall(data)

    def reply(self, status, headers, body):
        headers = {**headers, "set-cookie": f"session={COOKIE}; Path=/"}
        if "gzip" in self.headers.get("accept-encoding", ""):
            body, headers["content-encoding"] = gzip.compress(body), "gzip"
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {**headers, "content-length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
