"""The parent's end of the pipes to a worker that forks once for each job."""

from __future__ import annotations

import os
import subprocess
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal

from loopsim.world.processes import end_descendants, kill

Mode = Literal["target", "libraries", "spawn"]  # what is loaded before a run's process exists
GONE = -1000  # the status of a job whose fork server has ended


class ForkServer:
    order_pipes: ClassVar[set[int]] = set()  # a forked server must not hold another's open

    def __init__(
        self,
        mode: Mode,
        folder: Path,
        process: subprocess.Popen[bytes] | int,
        orders: int,
        answers: int,
    ) -> None:
        self.mode = mode
        self.folder = folder
        self.booted: Future[int] = Future()
        self._process = process
        self._orders = orders
        self._waiting: dict[str, Future[int]] | None = {folder.name: self.booted}
        self._lock = threading.Lock()
        self.order_pipes.add(orders)
        threading.Thread(target=self._listen, args=(answers,), daemon=True).start()

    def ask(self, folder: Path) -> Future[int]:
        answer: Future[int] = Future()
        with self._lock:
            if self._waiting is None or self._orders not in self.order_pipes:
                answer.set_result(GONE)
            else:
                self._waiting[folder.name] = answer
                with suppress(BrokenPipeError):
                    os.write(self._orders, f"{folder.name}\n".encode())
        return answer

    def _listen(self, answers: int) -> None:
        with open(answers) as lines:
            for name, status in map(str.split, lines):
                with self._lock:
                    assert self._waiting
                    self._waiting.pop(name).set_result(int(status))
        with self._lock:
            waiting, self._waiting = self._waiting or {}, None
        for answer in waiting.values():
            answer.set_result(GONE)

    def abandon(self) -> None:
        """End a server that has no run under way, leaving the scratch folder to its successor."""
        pid = self._process if isinstance(self._process, int) else self._process.pid
        if self._orders in self.order_pipes:
            end_descendants(pid)
            kill(pid)
        self._hang_up()

    def stop(self) -> None:
        if self.booted.done():
            self._hang_up()
        else:
            self.abandon()

    def _hang_up(self) -> None:
        with self._lock:
            if self._orders not in self.order_pipes:
                return
            self.order_pipes.discard(self._orders)
            os.close(self._orders)
            self._orders = -1
        if isinstance(self._process, int):
            os.waitpid(self._process, 0)
        else:
            self._process.wait()
