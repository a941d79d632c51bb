"""Writing a cassette as the run goes.

The file is vcrpy's, with loopsim's additions under keys that vcrpy ignores. Each entry is one
append that leaves it valid YAML. It is written in place, since a run may write no other file:
keeping an old cassette safe is for `record`, which hands the run a draft.
"""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from http.client import responses as reason_phrases
from pathlib import Path
from typing import Any, Self

import yaml

from loopsim.cassette.compression import decompress, text_or_bytes
from loopsim.cassette.delta import DeltaEncoder, StoredBody
from loopsim.cassette.model import (
    ENTRY_END,
    FORMAT_VERSION,
    CassetteError,
    Exchange,
    RunFacts,
    ToolResult,
    Unanswered,
)
from loopsim.cassette.scrub import Scrubber
from loopsim.wire import HttpRequest

_USUAL = (("form", "text"), ("type", None), ("error_args", None))


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: Any, text: str) -> Any:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(float, lambda dumper, value: dumper.represent_float(round(value, 4)))


def _dump(value: Any) -> str:
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    return re.sub(r"(?<=\n)\.\.\.\n\Z", "", text)


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


class CassetteWriter:
    """Scrubs and stores exchanges and tool results. Any thread may call it.

    Nothing is written until there is an exchange to keep.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        synthetic: bool = False,
        scrubber: Scrubber | None = None,
        recorded_at: datetime | None = None,
        run: RunFacts | None = None,
    ) -> None:
        self.path = Path(path).resolve()
        self._scrubber = scrubber or Scrubber()
        self._about = {
            "format": FORMAT_VERSION,
            "recorded_at": (recorded_at or datetime.now(UTC)).isoformat(timespec="seconds"),
            "synthetic": synthetic,
        }
        self._run = run
        self._outcome: dict[str, Any] = {}
        self._lock = threading.Lock()
        self._closed = False
        self._early_results: list[ToolResult] = []  # each must follow an exchange
        self._start_over()

    def _start_over(self) -> None:
        self._encoder = DeltaEncoder()
        self._entries: list[Exchange | ToolResult] = []
        self._bodies: list[StoredBody] = []
        self._texts: list[str] = []  # the YAML of each entry
        self._plain: list[str] = []  # what the entries say, without YAML's folding and escapes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add_exchange(
        self,
        request: HttpRequest,
        status: int,
        headers: Mapping[str, str],
        body: bytes,
        *,
        started: float | None = None,
        seconds: float | None = None,
        unanswered: Unanswered | None = None,
        within: str | None = None,
    ) -> None:
        """Store a finished exchange. Pass every header: they show what else must be scrubbed."""
        try:  # a secret cannot be seen in compressed bytes
            sent = decompress(request.body, request.headers.get("content-encoding", ""))
            encoding = {name.lower(): value for name, value in headers.items()}
            body = decompress(body, encoding.get("content-encoding", ""))
        except ValueError as error:
            raise CassetteError(f"cannot record an exchange in {self.path}: {error}") from error
        exchange = Exchange(
            request.method, request.url, request.headers, StoredBody(sent), status, headers, body
        )
        exchange = replace(
            exchange, started=started, seconds=seconds, unanswered=unanswered, within=within
        )
        with self._lock:
            self._forget(self._scrubber.learn_from(request, headers))
            self._append(exchange)
            while self._early_results:
                self._append(self._early_results.pop(0))

    def add_tool_result(self, result: ToolResult) -> None:
        with self._lock:
            if self._entries:
                self._append(result)
            else:
                self._early_results.append(result)

    def learn_environment(self, environ: Mapping[str, str]) -> None:
        """Scrub the secrets among these variables too, also from what is already stored."""
        with self._lock:
            self._forget(self._scrubber.learn_environment(environ))

    def close(self, *, ending: str | None = None, interrupted: bool = False) -> None:
        """Mark the cassette as complete. `ending` says how the run ended, if it did."""
        with self._lock:
            if self._entries and not self._closed:
                self._outcome = _present(ending=ending, interrupted=interrupted)
                self._write_whole(complete=True)
            self._closed = True

    def _forget(self, secrets: list[re.Pattern[str]]) -> None:
        """Rewrite the file if a value that is already in it has turned out to be a secret."""
        if not (secrets and self._entries):
            return
        stored = "\n".join([*self._plain, self._run_as_json()])
        if not any(pattern.search(stored) for pattern in secrets):
            return
        entries = self._entries
        self._start_over()
        for entry in entries:
            self._encode(entry)
        self._write_whole(complete=False)

    def _append(self, entry: Exchange | ToolResult) -> None:
        if self._closed:
            raise CassetteError(f"{self.path} is already closed")
        self._encode(entry)
        if len(self._entries) == 1:
            self._write_whole(complete=False)
            return
        try:
            with self.path.open("ab") as file:
                file.write(self._texts[-1].encode())
        except OSError as error:
            raise self._unwritable(error) from error

    def _encode(self, entry: Exchange | ToolResult) -> None:
        if isinstance(entry, Exchange):
            text = self._encode_exchange(entry)
        else:
            text = self._encode_result(entry)
        self._texts.append(text + ENTRY_END)

    def _encode_result(self, result: ToolResult) -> str:
        texts: dict[str, Any] = {
            key: self._scrubber.text(text).encode(errors="replace").decode()
            for key in ("arguments", "result", "error_args")
            if (text := getattr(result, key))
        }
        result = replace(result, **texts)
        opening = "    tool_results:\n" if isinstance(self._entries[-1], Exchange) else ""
        self._entries.append(result)
        self._plain += texts.values()
        fields = {k: v for k, v in asdict(result).items() if (k, v) not in _USUAL}
        nested = _dump([{"loopsim": {"tool_results": [fields]}}])
        return opening + nested.split("\n", 2)[2]

    def _encode_exchange(self, exchange: Exchange) -> str:
        scrub = self._scrubber
        sent = scrub.request_body(exchange.request_body.read())
        own: dict[str, Any] = {"started": exchange.started, "seconds": exchange.seconds}
        own |= _present(unanswered=exchange.unanswered, within=exchange.within)
        stored, inserted = StoredBody(sent), [sent]
        if delta := self._encoder.encode(sent):
            back, edits = delta
            stored = StoredBody(base=self._bodies[-back], edits=edits)
            inserted = [edit.insert for edit in edits]
            own["body_from"] = -back
            own["edits"] = [{**e._asdict(), "insert": text_or_bytes(e.insert)} for e in edits]
        exchange = replace(
            exchange,
            url=scrub.url(exchange.url),
            request_headers=scrub.headers(exchange.request_headers),
            request_body=stored,
            headers=scrub.headers(exchange.headers),
            body=scrub.reply_body(exchange.body),
        )
        self._bodies.append(stored)
        self._entries.append(exchange)
        self._plain += [
            exchange.url,
            *(b.decode(errors="replace") for b in (*inserted, exchange.body)),
        ]
        request = {
            "method": exchange.method,
            "uri": exchange.url,
            "headers": {name: [value] for name, value in exchange.request_headers.items()},
            "body": None if delta or not sent else text_or_bytes(sent),
        }
        response = {
            "status": {"code": exchange.status, "message": reason_phrases.get(exchange.status, "")},
            "headers": {name: [value] for name, value in exchange.headers.items()},
            "body": {"string": text_or_bytes(exchange.body)},
        }
        return _dump([{"request": request, "response": response, "loopsim": own}])

    def _run_as_json(self) -> str:
        return json.dumps(self._run and asdict(self._run), default=repr, skipkeys=True)

    def _write_whole(self, *, complete: bool) -> None:
        about = {**self._about, "entries": len(self._entries) if complete else None}
        about |= self._outcome | _present(run=json.loads(self._scrubber.text(self._run_as_json())))
        head = _dump({"version": 1, "loopsim": about}) + "interactions:\n"
        text = "".join([head, *self._texts, "end: true\n" if complete else ""])
        data = text.encode()
        try:
            with open(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
                # The room is claimed first, so that a full disk leaves what is there as it is.
                file.write(b"\n" * (len(data) - file.seek(0, os.SEEK_END)))
                file.seek(0)
                file.write(data)
                file.truncate()
        except OSError as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: OSError) -> CassetteError:
        return CassetteError(f"cannot write {self.path}: {error.strerror}")
