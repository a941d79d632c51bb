"""Bytes to messages and back, for each provider's API. Nothing here does I/O."""

from loopsim.wire.api import Api, Call
from loopsim.wire.faults import StreamFault
from loopsim.wire.http import HttpRequest, HttpResponse
from loopsim.wire.jsontext import WireError
from loopsim.wire.provider import Provider
from loopsim.wire.reader import StreamReader
from loopsim.wire.registry import APIS, find_api
from loopsim.wire.services import model_service

__all__ = [
    "APIS",
    "Api",
    "Call",
    "HttpRequest",
    "HttpResponse",
    "Provider",
    "StreamFault",
    "StreamReader",
    "WireError",
    "find_api",
    "model_service",
]
