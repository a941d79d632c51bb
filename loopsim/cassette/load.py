"""Reading a file: loopsim's cassettes, the layouts that vcrpy writes, or a trace export."""

from __future__ import annotations

import gc
import json
import math
import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic_core import from_json

from loopsim.cassette.compression import MAX_BYTES, decompress
from loopsim.cassette.delta import Edit, StoredBody
from loopsim.cassette.model import (
    ENTRY_END,
    FORMAT_VERSION,
    FORMATS,
    Cassette,
    CassetteError,
    Exchange,
    Form,
    RunFacts,
    ToolResult,
    Unanswered,
)
from loopsim.cassette.plain_yaml import load_plain
from loopsim.safe_yaml import Loader, YamlLimitError, load_yaml
from loopsim.units import counted
from loopsim.wire.jsontext import SHAPE_ERRORS, Json

MAX_NODES = 2_000_000
_TIMES = ("started", "seconds")
_STILL_RECORDING = re.compile(r"^  entries: null$", re.M)
_CASSETTE_KEYS = ("interactions", "requests", "loopsim")
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_HALF_A_CHARACTER = re.compile(r"(\\)ud[89ab]\w\w(?!\\ud[c-f])", re.I)
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")  # as Windows PowerShell saves a command's output
_LISTED = 20


class _Loader(Loader):
    """Reads the harmless Python tags that vcrpy writes, as plain data."""


def _buffer(loader: Any, node: Any) -> Any:
    return loader.construct_mapping(node, deep=True)["state"][0]


for _tag, _construct in {
    "str": _Loader.construct_yaml_str,
    "unicode": _Loader.construct_yaml_str,
    "tuple": _Loader.construct_yaml_seq,
    "object/new:_io.BytesIO": _buffer,
}.items():
    _Loader.add_constructor(f"tag:yaml.org,2002:python/{_tag}", _construct)


def load_cassette(path: str | os.PathLike[str]) -> Cassette:
    """A cassette, or a trace export. `FILE#2` and `FILE#ID` pick one of an export's traces.

    Raises `CassetteError`, naming the cause, for anything else.
    """
    first, *others = found = load_all(path)
    if others:
        rows = [
            f"\n  #{number}  {each.id}  {counted(len(each.turns), 'model call')}"
            for number, each in enumerate(found[:_LISTED], 1)
        ]
        raise CassetteError(
            f"{path} holds {len(found):,} traces. Name one by its number or id, as in "
            f"'{path}#1':{''.join(rows)}" + "\n  ..." * (len(found) > _LISTED)
        )
    return first


def load_all(path: str | os.PathLike[str]) -> list[Cassette]:
    """Every run in a file.

    The file, its decompressed text and its decompressed bodies may each come to 128 MiB. YAML may
    hold 2,000,000 values with aliases expanded, nested 100 deep.
    """
    file, wanted = split_name(path)
    was_collecting = gc.isenabled()
    gc.disable()  # parsing makes no cycles, and looking for them would double the time
    try:
        found = _runs(_text(file))
    except OSError as error:
        raise CassetteError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise CassetteError(f"cannot load {path}: {error}") from error
    finally:
        if was_collecting:
            gc.enable()
    if wanted:
        numbered = [each for number, each in enumerate(found, 1) if str(number) == wanted]
        found = numbered or [each for each in found if each.id.startswith(wanted)]
        if not found:
            raise CassetteError(f"{file} has no trace {wanted}; `loopsim inspect` lists them.")
    return found


def split_name(path: str | os.PathLike[str]) -> tuple[Path, str]:
    """The file, and the trace that is named after a `#`."""
    file, mark, wanted = os.fspath(path).rpartition("#")
    is_pick = mark and os.path.isfile(file) and not os.path.exists(path)
    return (Path(file), wanted) if is_pick else (Path(path), "")


def _text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    data = decompress(data).replace(b"\r\n", b"\n")
    if _STILL_RECORDING.search(data[:300].decode("latin-1")):
        data = data.rpartition(f"\n{ENTRY_END}".encode())[0] or data
    try:
        return data.decode("utf-16" if data.startswith(_UTF_16) else "utf-8-sig")
    except UnicodeDecodeError as error:
        problem = f"it is truncated, or not UTF-8 text (byte {error.start})"
        raise ValueError(f"{problem}. {FORMATS}") from None


def _runs(text: str) -> list[Cassette]:
    if not text or text.isspace():
        raise ValueError("the file is empty")
    try:
        is_json = text.lstrip().startswith(("{", "["))
        rows = _json(text) if is_json else [_yaml(text)]
    except (YamlLimitError, RecursionError) as error:
        raise ValueError(f"it is past a limit: {error}") from error
    except (yaml.YAMLError, json.JSONDecodeError) as error:
        problem = f"it is truncated, or is not plain YAML or JSON: {' '.join(str(error).split())}"
        raise ValueError(f"{problem}. {FORMATS}") from error
    if len(rows) == 1 and isinstance(rows[0], list):
        rows = rows[0]
    elif isinstance(rows[0], dict) and not rows[0].keys().isdisjoint(_CASSETTE_KEYS):
        return [_cassette(rows[0])]
    from loopsim.cassette.imports import import_runs

    return import_runs(rows)


def _yaml(text: str) -> Any:
    with suppress(*SHAPE_ERRORS):
        if document := load_plain(text, MAX_NODES):
            return document
    return load_yaml(text, max_nodes=MAX_NODES, loader=_Loader)


def _json(text: str) -> list[Any]:
    """One document, or several in a row: JSON Lines, or what a console exporter prints."""
    with suppress(ValueError, TypeError):
        return [from_json(text)]
    text = _HALF_A_CHARACTER.sub(r"\1ufffd", text)  # JavaScript cuts text between the halves
    documents, position, decoder = [], 0, json.JSONDecoder()
    while start := _NOT_SPACE.search(text, position):
        document, position = decoder.raw_decode(text, start.start())
        documents.append(document)
    return documents


def _interactions(fields: Json) -> list[Any]:
    if "interactions" in fields:
        interactions = fields["interactions"]
        if "version" not in fields:
            raise ValueError("it is truncated: the `version: 1` line that vcrpy writes is missing")
    elif isinstance(requests := fields.get("requests"), list):
        responses = fields.get("responses")
        if not isinstance(responses, list) or len(responses) != len(requests):
            raise ValueError("it is truncated: `requests` and `responses` differ in number")
        interactions = [
            {"request": q, "response": a} for q, a in zip(requests, responses, strict=True)
        ]
    else:
        raise ValueError("it is truncated: it has no `interactions`")
    if not interactions or not isinstance(interactions, list):
        raise ValueError("it is empty: `interactions` lists nothing")
    return interactions


def _cassette(document: Any) -> Cassette:
    interactions = _interactions(document)
    own = document.get("loopsim")
    if own is not None and not (isinstance(own, dict) and own.get("format") == FORMAT_VERSION):
        raise ValueError(f"it is not in format {FORMAT_VERSION}; a newer loopsim may read it")
    exchanges: list[Exchange] = []
    results: list[ToolResult] = []
    room = MAX_BYTES
    for number, interaction in enumerate(interactions, 1):
        try:
            exchanges.append(exchange := _exchange(interaction, exchanges, room))
            results += map(_tool_result, interaction.get("loopsim", {}).get("tool_results") or ())
        except KeyError as error:
            raise ValueError(f"interaction {number} is truncated: it has no {error}") from error
        except (*SHAPE_ERRORS, OverflowError) as error:
            raise ValueError(f"interaction {number} is truncated or malformed: {error}") from error
        room -= len(exchange.body)
        if "body_from" not in interaction.get("loopsim", {}):
            room -= exchange.request_body.size
    if own is None:
        return Cassette(exchanges, results, _date_header(exchanges))

    expected, found = own.get("entries"), len(exchanges) + len(results)
    if expected is not None and (expected != found or "end" not in document):
        raise ValueError(f"it is truncated: it breaks off at entry {found} of {expected}")
    return Cassette(
        exchanges,
        results,
        datetime.fromisoformat(str(own.get("recorded_at"))).astimezone(UTC),
        synthetic=bool(own.get("synthetic")),
        interrupted=expected is None or bool(own.get("interrupted")),
        run=_run_facts(own.get("run")),
        ending=own.get("ending") and str(own["ending"]),
    )


def _run_facts(run: Any) -> RunFacts | None:
    if run is None:
        return None
    try:
        tools = tuple(map(str, run["fake_tools"]))
        options = dict(run.get("options", {}))
        return RunFacts(str(run["task"]), dict(run["arg"]), int(run["seed"]), tools, options)
    except (*SHAPE_ERRORS, OverflowError) as error:
        raise ValueError(f"its `run` entry is malformed: {error}") from error


def _exchange(interaction: Json, earlier: list[Exchange], room: int) -> Exchange:
    request, response = interaction["request"], interaction["response"]
    own = interaction.get("loopsim", {})
    request_headers, headers = _headers(request), _headers(response)
    if "body_from" in own:
        if not 0 < -own["body_from"] <= len(earlier):
            raise ValueError("the request that it builds on is missing")
        edits = [Edit(int(e["from_end"]), int(e["cut"]), _bytes(e["insert"])) for e in own["edits"]]
        stored = StoredBody(base=earlier[own["body_from"]].request_body, edits=edits)
    else:
        sent = _bytes(request.get("parsed_body", request.get("body")))
        stored = StoredBody(decompress(sent, request_headers.get("content-encoding", ""), room))

    if "status_code" in response:  # as vcrpy once wrote for httpx
        status, content = response["status_code"], response["content"]
    else:
        status = response["status"]["code"]
        content = response.get("parsed_body")
        if content is None and isinstance(content := response.get("body"), dict):
            content = content.get("string")
    if not 100 <= int(status) <= 999:
        raise ValueError(f"{status} is no HTTP status")
    body = decompress(_bytes(content), headers.get("content-encoding", ""), max(room, 0))
    # These describe bytes that are no longer there.
    for name in ("content-encoding", "content-length", "transfer-encoding"):
        headers.pop(name, None)
    method, url = str(request["method"]).upper(), str(request["uri"])
    return Exchange(
        *(method, url, request_headers, stored, int(status), headers, body),
        *_times(own),
        unanswered=_one_of(own, "unanswered", Unanswered),
        within=own.get("within") and str(own["within"]),
    )


def _tool_result(entry: Json) -> ToolResult:
    name, arguments, result = (str(entry[key]) for key in ("name", "arguments", "result"))
    return ToolResult(
        *(name, arguments, result, bool(entry["is_error"])),
        *_times(entry),
        form=_one_of(entry, "form", Form) or "text",
        type=entry.get("type") and str(entry["type"]),
        error_args=entry.get("error_args") and str(entry["error_args"]),
    )


def _one_of(entry: Json, key: str, choices: Any) -> Any:
    if entry.get(key) not in (None, *get_args(choices)):
        raise ValueError(f"`{key}` must be one of {', '.join(get_args(choices))}")
    return entry.get(key)


def _times(entry: Json) -> tuple[float | None, float | None]:
    started, seconds = (None if entry.get(k) is None else float(entry[k]) for k in _TIMES)
    if not all(0 <= (value or 0) < math.inf for value in (started, seconds)):
        raise ValueError("a timing is negative or not finite")
    return started, seconds


def _headers(side: Json) -> dict[str, str]:
    return {
        str(name).lower(): ", ".join(
            _bytes(value).decode(errors="replace")
            for value in (values if isinstance(values, list) else [values])
        )
        for name, values in (side.get("headers") or {}).items()
    }


def _bytes(body: Any) -> bytes:
    if body is None or isinstance(body, bytes):
        return body or b""
    text = body if isinstance(body, str) else json.dumps(body, default=str)
    return text.encode(errors="replace")


def _date_header(exchanges: list[Exchange]) -> datetime | None:
    for exchange in exchanges:
        with suppress(KeyError, ValueError, OverflowError):
            return parsedate_to_datetime(exchange.headers["date"]).astimezone(UTC)
    return None
