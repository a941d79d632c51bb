"""The hosts that `--allow-host` names."""

from __future__ import annotations

import ipaddress
import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit


class Hosts:
    def __init__(self, written: Iterable[str]) -> None:
        self._allowed = set(map(_split, written))

    def __contains__(self, host: str) -> bool:
        return any(name == host for name, _ in self._allowed)

    def allow(self, host: str, port: int | None) -> bool:
        """A Unix socket is named by its path, and has no port."""
        return not self._allowed.isdisjoint({(host, port), (host, None)})

    def learn(self, host: str, addresses: Iterable[str]) -> None:
        ports = [port for name, port in self._allowed if name == host]
        self._allowed |= {(address, port) for address in addresses for port in ports}

    def allow_address(self, address: str, port: int, resolved: Path) -> bool:
        """`resolved` has the run's own look-ups, since a second one may give other addresses."""
        if self._allowed and not self.allow(address, port):
            with suppress(OSError):
                for host, *addresses in map(str.split, resolved.read_text().splitlines()):
                    self.learn(host, addresses)
        for host, its_port in list(self._allowed):
            if its_port in (port, None) and not (self.allow(address, port) or host[:1] == "/"):
                with suppress(OSError):
                    self.learn(host, [str(each[4][0]) for each in socket.getaddrinfo(host, port)])
        return self.allow(address, port)


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def is_local(host: str) -> bool:
    return host in ("", "localhost", "::", "::1", "0.0.0.0") or host.startswith("127.")


def _split(text: str) -> tuple[str, int | None]:
    if text.startswith("/") or is_address(text):
        return text, None
    parts = urlsplit(text if "//" in text else f"//{text}")
    return parts.hostname or "", parts.port
