"""What the seal says when it refuses something: what it was, and the ways forward."""

from __future__ import annotations

import os
import re

from loopsim.trace import Blocked
from loopsim.wire import model_service

SIGNAL = Blocked("process", "a signal to a process outside the run", "no option allows that")

# By usual port, and by a word in the path of the Unix socket.
_SERVERS = {
    "PostgreSQL": ((5432, 5433, 6432), "pgsql"),
    "MySQL": ((3306,), "mysql"),
    "SQL Server": ((1433,), "mssql"),
    "Oracle": ((1521,), "oracle"),
    "MongoDB": ((27017,), "mongo"),
    "Redis": ((6379, 6380), "redis"),
    "Memcached": ((11211,), "memcached"),
    "Elasticsearch": ((9200,), "elasticsearch"),
    "Neo4j": ((7687,), "neo4j"),
    "Qdrant": ((6333, 6334), "qdrant"),
    "Milvus": ((19530,), "milvus"),
    "RabbitMQ": ((5672,), "rabbitmq"),
    "Kafka": ((9092,), "kafka"),
}
_CLOUD_CREDENTIALS = re.compile(r"169\.254\.|fd00:ec2:|metadata\.google\.internal")


def connection(host: str, port: int | None, path: str = "", transport: str = "") -> Blocked:
    """`host` may be the path of a Unix socket. `path` is that of an HTTP request."""
    place = f"{host}:{port}" if port else host
    what = f"a connection to {place}"
    if service := model_service(host, port, path, transport):
        advice = (
            f"loopsim does not speak {service}; use an API that it speaks, or write an adapter"
            if path or transport
            else f"that is {service}, and loopsim cannot catch this client's requests; it must "
            "take its provider's address from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or "
            "GOOGLE_GEMINI_BASE_URL, or be driven through an adapter. If your agent starts a "
            "program that calls the model, test the whole as a command, as in "
            "`loopsim run -- python agent.py`"
        )
        return Blocked("network", what, advice)
    if _CLOUD_CREDENTIALS.match(host):
        return Blocked("network", what, "no run may look for cloud credentials")
    server, variable = _server_at(host, port)
    if server is None:
        return Blocked("network", what, f"unless it serves a model, pass --allow-host {host}")
    return Blocked(
        "network",
        f"a connection to {server} at {place}",
        f"point the agent at SQLite or memory with --env {variable}=VALUE, fake the tool that "
        f"needs it, or start a throwaway server and pass --allow-host {place}, which lets every "
        "run change its data",
    )


def _server_at(host: str, port: int | None) -> tuple[str | None, str]:
    """The kind of server, and the variable that seems to give its address."""
    urls = {n: v for n, v in sorted(os.environ.items()) if re.match(r"[\w+]+://", v)}
    variable = next((n for n, v in urls.items() if host in v or f":{port}" in v), "NAME")
    for name, (ports, word) in _SERVERS.items():
        scheme = urls.get(variable, "").startswith(name.lower()[:5])
        if port in ports or scheme or (host.startswith("/") and word in host.lower()):
            return name, variable
    return None, variable


def write(path: str) -> Blocked:
    shown = os.path.relpath(path) if path.startswith(os.getcwd() + os.sep) else path
    return Blocked("write", f"a write to {shown}", f"pass --allow-write {shown}")


def program(name: str) -> Blocked:
    advice = (
        "the kernel cannot seal a subprocess here; if it calls no model and does no harm, "
        "pass --allow-exec"
    )
    return Blocked("process", f"to start {name}", advice)
