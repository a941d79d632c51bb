"""Sends the task to an ASGI app as a server would, so that its middleware and threads apply."""

from __future__ import annotations

import asyncio
import codecs
import inspect
import json
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from loopsim.adapters.arguments import filled, loose_body
from loopsim.errors import UsageError, did_you_mean

Json = dict[str, Any]
_LIKELY = re.compile(r"chat|ask|agent|run|invoke|query|message|complet|research|answer|prompt")
_IN_PATH = re.compile(r"\{(\w+)[^}]*\}")


class HttpError(Exception):
    """The endpoint answered with a status of 400 or more."""

    def __init__(self, status: int, body: Any) -> None:
        super().__init__(f"HTTP {status}: {body}")
        self.status = status
        self.body = body


def is_app(target: Any) -> bool:
    if inspect.isclass(target) or not callable(target):
        return False
    try:
        return list(inspect.signature(target).parameters) == ["scope", "receive", "send"]
    except (TypeError, ValueError):
        return False


def served_at(function: Any) -> tuple[Any, str] | None:
    """The app beside a function that serves it as an endpoint, and where."""
    for app in list(getattr(function, "__globals__", {}).values()):
        if "starlette" in repr(type(app).__mro__) and hasattr(app, "middleware_stack"):
            for route in app.routes:
                if getattr(route, "endpoint", None) is function and hasattr(route, "methods"):
                    return app, f"{max(route.methods - {'HEAD'})} {route.path}"
    return None


class Endpoint:
    def __init__(self, app: Any, named: str | None, task: str, given: Mapping[str, Any]) -> None:
        self._app = app
        self._state: Json = {}
        self._tasks: list[asyncio.Task[None]] = []  # they outlive the reply, as on a server
        self._started_on: object = None
        document = _described(app)
        known = {
            f"{method.upper()} {path}": operation
            for path, operations in document["paths"].items()
            for method, operation in operations.items()
        }
        self._method, path = (_checked(named, known) if named else _likeliest(known)).split()
        operation: Json = next((known[k] for k in known if _fits(k, f"{self._method} {path}")), {})
        self._headers = {"host": "localhost", "content-type": "application/json"}
        self._query: Json = {}
        self._body = b""
        self._fill(operation, document, task, dict(given))
        self._path = _IN_PATH.sub(lambda part: str(self._query.pop(part[1], 1)), path)

    def _fill(self, operation: Json, document: Json, task: str, given: Json) -> None:
        content = operation.get("requestBody", {}).get("content", {})
        parameters = operation.get("parameters", [])
        schemas = {each["name"]: each.get("schema", {}) for each in parameters}
        in_query = [each["name"] for each in parameters if each["in"] == "query"]
        wanted = {
            "properties": schemas,
            "required": [each["name"] for each in parameters if each.get("required")],
            "components": document.get("components"),
        }
        own = {name: given.pop(name) for name in schemas.keys() & given.keys()}
        values = filled(wanted, task if in_query and not content else "loopsim", own)
        for each in (each for each in parameters if each["name"] in values):
            place = self._headers if each["in"] == "header" else self._query
            place[each["name"]] = str(values[each["name"]])
        kind = next(iter(content), "application/json")
        described = content.get(kind, {})
        if described.get("schema", {}).keys() & {"$ref", "properties", "items", "anyOf", "allOf"}:
            body = filled(described["schema"] | {"components": wanted["components"]}, task, given)
        else:
            body = loose_body(task) | given
        if "json" not in kind:
            self._headers["content-type"] = "application/x-www-form-urlencoded"
        if self._method != "GET":
            self._body = (json.dumps(body) if "json" in kind else urlencode(body)).encode()
        elif not parameters:
            self._query = {name: value for name, value in body.items() if name != "messages"}

    async def call(self) -> Any:
        """The reply's JSON or text, or an async generator of its pieces if it is streamed."""
        if self._started_on is not asyncio.get_running_loop():
            self._started_on = asyncio.get_running_loop()
            await (self._open({"type": "lifespan"}, {"type": "lifespan.startup"}))()
        headers = self._headers | {"content-length": str(len(self._body))}
        scope = {
            **{"type": "http", "http_version": "1.1", "scheme": "http", "method": self._method},
            **{"path": self._path, "raw_path": self._path.encode(), "root_path": ""},
            **{"client": ("127.0.0.1", 50000), "server": ("localhost", 80)},
            "query_string": urlencode(self._query).encode(),
            "headers": [(name.lower().encode(), text.encode()) for name, text in headers.items()],
        }
        hear = self._open(scope, {"type": "http.request", "body": self._body})
        status, first = (await hear())["status"], await hear()
        pieces = _pieces(first, hear)
        if first.get("more_body") and status < 400:
            return pieces
        body = _parsed("".join([piece async for piece in pieces]))
        if status >= 400:
            await asyncio.sleep(0)
            failed = self._tasks[-1].done() and self._tasks[-1].exception()
            raise HttpError(status, body) from failed or None
        return body

    def _open(self, scope: Json, first: Json) -> Callable[[], Any]:
        """Start the app on one connection. The result awaits the next thing that it sends."""
        incoming: asyncio.Queue[Json] = asyncio.Queue()
        sent: asyncio.Queue[Json | None] = asyncio.Queue()
        incoming.put_nowait(first)
        is_http = scope["type"] == "http"
        scope |= {
            "asgi": {"version": "3.0"},
            "state": dict(self._state) if is_http else self._state,
        }
        task = asyncio.create_task(self._app(scope, incoming.get, sent.put))
        task.add_done_callback(lambda _: sent.put_nowait(None))
        self._tasks.append(task)

        async def hear() -> Json:
            message = await sent.get()
            if message is None and is_http:
                raise task.exception() or ConnectionError("the app ended its reply early")
            if message and message["type"] == "lifespan.startup.failed":
                raise task.exception() or RuntimeError(message.get("message"))
            return message or {}  # an app need not know of lifespans

        return hear


async def _pieces(message: Json, hear: Callable[[], Any]) -> AsyncIterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    while True:
        if text := decoder.decode(message.get("body", b"")):
            yield text
        if not message.get("more_body"):
            return
        message = await hear()


def _parsed(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text


def _described(app: Any) -> Json:
    """Its OpenAPI document, or else as much of one as its routes give."""
    while not hasattr(app, "routes") and hasattr(app, "app"):  # middleware around it
        app = app.app
    paths: dict[str, Json] = {}
    for route in getattr(app, "routes", ()):
        for method in set(getattr(route, "methods", None) or ()) - {"HEAD"}:
            if not getattr(route.endpoint, "__module__", "").startswith("fastapi."):  # its docs
                paths.setdefault(_IN_PATH.sub(r"{\1}", route.path), {})[method.lower()] = {}
    document: Json = app.openapi() if hasattr(app, "openapi") else {}
    return document | {"paths": paths | document.get("paths", {})}


def _fits(route: str, request: str) -> bool:
    pattern = "[^/]+".join(map(re.escape, _IN_PATH.split(route)[::2]))
    return re.fullmatch(pattern, request) is not None


def _checked(named: str, known: Json) -> str:
    *method, path = named.split() or [""]
    named = f"{' '.join(method).upper() or 'POST'} {path}"
    if len(method) > 1 or not path.startswith("/"):
        raise UsageError("--endpoint takes a method and a path, such as 'POST /chat'.")
    if known and not any(_fits(route, named) for route in known):
        hint = did_you_mean(named, known) or f" It has: {', '.join(known)}."
        raise UsageError(f"--endpoint: the app has no {named!r}.{hint}")
    return named


def _likeliest(known: Json) -> str:
    routes = [route for route in known if route.startswith("POST ")] or list(known)
    routes = [route for route in routes if _LIKELY.search(route)] or routes
    if len(routes) != 1:
        choices = " or ".join(f"--endpoint '{route}'" for route in routes[:8] or ["POST /PATH"])
        raise UsageError(f"The target is a web app. Say which endpoint runs the agent: {choices}.")
    return routes[0]
