"""Endpoints that agents touch beside the model: token counts, embeddings, listings, stores."""

from __future__ import annotations

import base64
import hashlib
import math
import re
import struct
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from loopsim.messages import ErrorKind, estimate_tokens
from loopsim.wire import interactions
from loopsim.wire.api import CREATED_AT, CREATED_AT_ISO, Api, json_response
from loopsim.wire.decoder import Decoder
from loopsim.wire.history import History, Memory, StoredTurn
from loopsim.wire.http import HttpRequest, HttpResponse
from loopsim.wire.jsontext import Json, WireError, as_wire_error, count, optional, parse_object
from loopsim.wire.registry import APIS, path_of

_API = {api.name: api for api in APIS}
_OPENAI = r"(?:/v1|/openai(?:/deployments/[^/]+)?)"
# Method, end of the path, the API whose errors it speaks, and the method that answers.
_ROUTES = [
    ("POST", r"/v1/messages/count_tokens", "anthropic", "count_tokens"),
    ("POST", r"/models/[^/]+:countTokens", "gemini", "count_tokens"),
    ("POST", _OPENAI + r"/responses/input_tokens", "responses", "count_tokens"),
    ("POST", _OPENAI + r"/embeddings", "chat", "embeddings"),
    ("POST", r"/models/[^/]+:(?:embedContent|batchEmbedContents)", "gemini", "gemini_embeddings"),
    ("POST", r"/api/embed", "ollama", "plain_embeddings"),
    ("POST", r"/v[12]/embed", "cohere", "plain_embeddings"),
    ("POST", r"/model/[^/]*embed[^/]*/invoke", "converse", "plain_embeddings"),
    ("POST", r"/model/.+/count-tokens", "converse", "count_tokens"),
    ("GET", r"/api/tags", "ollama", "models"),
    ("POST", r"/api/show", "ollama", "ollama_model"),
    ("GET|DELETE", interactions.PATH + r"/(v1_[^/]+)", "interactions", "stored_response"),
    ("POST", r"/v1/moderations", "chat", "moderations"),
    ("GET", r"/v1(?:beta)?/models(?:/([^/]+))?", "chat", "models"),
    ("GET|DELETE", _OPENAI + r"/responses/(resp_[^/]+)", "responses", "stored_response"),
    ("POST", _OPENAI + r"/conversations", "responses", "new_conversation"),
    ("GET|POST", _OPENAI + r"/conversations/(conv_[^/]+)/items", "responses", "conversation_items"),
]
_HARMS = (
    "harassment harassment/threatening hate hate/threatening illicit illicit/violent self-harm "
    "self-harm/instructions self-harm/intent sexual sexual/minors violence violence/graphic"
)
_MAX_DIMENSIONS = 8192


@lru_cache(maxsize=256)
def _route(method: str, url: str) -> tuple[Api, str, str] | None:
    path = path_of(url)
    for methods, pattern, api, handler in _ROUTES:
        if method.upper() in methods.split("|") and (match := re.search(pattern + "$", path)):
            return _API[api], handler, match[1] if match.lastindex else ""
    return None


def is_side_endpoint(method: str, url: str) -> bool:
    return _route(method, url) is not None


def _vector(source: Any, dimensions: int) -> list[float]:
    """A unit vector that depends only on the input."""
    noise = hashlib.shake_128(to_json(source)).digest(min(dimensions, _MAX_DIMENSIONS))
    norm = math.hypot(*(byte - 127.5 for byte in noise))
    return [(byte - 127.5) / norm for byte in noise]


def _inputs(body: Json) -> list[Any]:
    """One input or many. A list of integers is one input, given as tokens."""
    given = body["input"]
    return given if isinstance(given, list) and not isinstance(given[0], int) else [given]


def _listing(entries: list[Json]) -> Json:
    first, last = (entries[0]["id"], entries[-1]["id"]) if entries else (None, None)
    return {
        "object": "list",
        "data": entries,
        "first_id": first,
        "last_id": last,
        "has_more": False,
    }


class SideEndpoints:
    def __init__(self, memory: Memory, decoder: Decoder, fresh_id: Callable[[str], str]) -> None:
        self._memory = memory
        self._decoder = decoder
        self._fresh_id = fresh_id
        self._items: dict[str, list[Json]] = {}

    def reply(self, http: HttpRequest) -> HttpResponse | None:
        if (route := _route(http.method, http.url)) is None:
            return None
        api, handler, name = route
        try:
            with as_wire_error():
                return json_response(getattr(self, handler)(api, http, name))
        except WireError as error:
            return api.write_failure(error.failure, error)

    def count_tokens(self, api: Api, http: HttpRequest, _: str) -> Json:
        if api.name == "converse":
            return {"inputTokens": estimate_tokens(len(http.body))}
        if inner := parse_object(http.body).get("generateContentRequest"):
            http = replace(http, body=to_json(inner))
        tokens = estimate_tokens(self._decoder.decode(api, http).chars)
        if api.name == "gemini":
            return {"totalTokens": tokens}
        kind = {"object": "response.input_tokens"} if api.name == "responses" else {}
        return {**kind, "input_tokens": tokens}

    def embeddings(self, api: Api, http: HttpRequest, _: str) -> Json:
        body, data = parse_object(http.body), []
        model = optional(body, "model", str)
        dimensions = count(body, "dimensions") or (3072 if "3-large" in model else 1536)
        for index, source in enumerate(_inputs(body)):
            vector: Any = _vector(source, dimensions)
            if body.get("encoding_format") == "base64":
                vector = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
            data.append({"object": "embedding", "index": index, "embedding": vector})
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), estimate_tokens(len(http.body)))
        return {"object": "list", "data": data, "model": model, "usage": usage}

    def gemini_embeddings(self, api: Api, http: HttpRequest, _: str) -> Json:
        body = parse_object(http.body)
        vectors = [
            {"values": _vector(one["content"], count(one, "outputDimensionality") or 3072)}
            for one in body.get("requests", [body])
        ]
        return {"embeddings": vectors} if "requests" in body else {"embedding": vectors[0]}

    def plain_embeddings(self, api: Api, http: HttpRequest, _: str) -> Json:
        """For Ollama, Cohere and Bedrock, which differ only in the names of the fields."""
        body = parse_object(http.body)
        given = next(body[key] for key in ("texts", "input", "inputText", "prompt") if key in body)
        dimensions = count(body, "dimensions") or count(body, "output_dimension") or 1024
        vectors = [_vector(source, dimensions) for source in _inputs({"input": given})]
        by_type = body.get("embedding_types") or "/v2/" in http.url
        return {
            "id": self._fresh_id("embed_"),
            "response_type": "embeddings_by_type" if by_type else "embeddings_floats",
            "embeddings": {"float": vectors} if by_type else vectors,
            "embedding": vectors[0],
        }

    def ollama_model(self, api: Api, http: HttpRequest, _: str) -> Json:
        facts = {"general.architecture": "loopsim", "loopsim.context_length": 128_000}
        return {
            "template": "{{ .Tools }}",
            "model_info": facts,
            "capabilities": ["completion", "tools"],
        }

    def moderations(self, api: Api, http: HttpRequest, _: str) -> Json:
        harms = _HARMS.split()
        result = {
            "flagged": False,
            "categories": dict.fromkeys(harms, False),
            "category_scores": dict.fromkeys(harms, 0.0),
            "category_applied_input_types": {harm: ["text"] for harm in harms},
        }
        results = [result] * len(_inputs(parse_object(http.body)))
        return {
            "id": self._fresh_id("modr-"),
            "model": "omni-moderation-latest",
            "results": results,
        }

    def models(self, api: Api, http: HttpRequest, name: str) -> Json:
        """Providers share this path, so one document holds the fields of each."""
        model_id = name or "loopsim"
        model = {
            "id": model_id,
            "object": "model",
            "created": CREATED_AT,
            "owned_by": "loopsim",
            "type": "model",
            "model": model_id,
            "display_name": model_id,
            "created_at": CREATED_AT_ISO,
            "lifecycle": "active",
            "name": f"models/{model_id}",
            "supportedGenerationMethods": ["generateContent", "countTokens"],
        }
        return model if name else {**_listing([model]), "models": [model]}

    def stored_response(self, api: Api, http: HttpRequest, name: str) -> Json:
        if name not in self._memory.turns:
            message = f"Response with id '{name}' not found."
            raise WireError(message, kind=ErrorKind.NOT_FOUND, code="not_found")
        if http.method.upper() == "GET":
            return self._memory.turns[name].document
        del self._memory.turns[name]
        return {"id": name, "object": "response", "deleted": True}

    def new_conversation(self, api: Api, http: HttpRequest, _: str) -> Json:
        body, name = parse_object(http.body or b"{}"), self._fresh_id("conv_")
        self._add_items(api, name, body)
        metadata = optional(body, "metadata", dict)
        return {
            "id": name,
            "object": "conversation",
            "created_at": CREATED_AT,
            "metadata": metadata,
        }

    def conversation_items(self, api: Api, http: HttpRequest, name: str) -> Json:
        """Lists the items that were added through these endpoints, as a session store does."""
        if http.method.upper() == "POST":
            return _listing(self._add_items(api, name, parse_object(http.body)))
        items = self._items.get(name, [])
        return _listing(items if "order=asc" in http.url else items[::-1])

    def _add_items(self, api: Api, name: str, body: Json) -> list[Json]:
        items = [
            {"id": self._fresh_id("item_"), "type": "message", **item}
            for item in optional(body, "items", list)
        ]
        turn = self._memory.conversations.get(name) or StoredTurn(History(), [])
        history = turn.history.fork()
        api.read_items([*turn.output, *items], history, self._memory)
        self._memory.conversations[name] = StoredTurn(history, [])
        self._items.setdefault(name, []).extend(items)
        return items
