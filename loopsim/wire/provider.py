"""The server side of one run."""

from __future__ import annotations

import math
import random
from dataclasses import replace

from loopsim.messages import ErrorKind, Failure, Reply, Usage, estimate_tokens
from loopsim.wire.api import Call, json_response
from loopsim.wire.decoder import Decoder
from loopsim.wire.faults import StreamFault, faulty_stream
from loopsim.wire.history import SUMMARY_CHARS, Memory
from loopsim.wire.http import HttpRequest, HttpResponse
from loopsim.wire.registry import find_api
from loopsim.wire.side import SideEndpoints, is_side_endpoint


class Provider:
    """Reads requests and writes replies as a real provider would. The caller decides what to say.

    It is not thread-safe.
    """

    def __init__(self, seed: int = 0, context_window: float = math.inf) -> None:
        self._random = random.Random(seed)
        self._memory = Memory(context_window)
        self._latest: Call | None = None
        self._decoder = Decoder(self._memory)
        self._side = SideEndpoints(self._memory, self._decoder, self._fresh_id)

    @staticmethod
    def handles(method: str, url: str) -> bool:
        return find_api(method, url) is not None or is_side_endpoint(method, url)

    def side_reply(self, http: HttpRequest) -> HttpResponse | None:
        """The answer to a request that asks the model for no turn; None for any other."""
        if find_api(http.method, http.url) is None:
            return self._side.reply(http)
        call = self.accept(http)
        if not call.unsampled:
            return None
        usage = Usage(estimate_tokens(call.chars), estimate_tokens(SUMMARY_CHARS * call.compacts))
        return self.respond(call, call.rejection or Reply(usage=usage))

    def accept(self, http: HttpRequest) -> Call:
        api = find_api(http.method, http.url)
        if api is None:
            raise ValueError(f"{http.method} {http.url} is not a model call")
        if self._latest is None or self._latest.http is not http:  # `side_reply` may have read it
            self._latest = self._decoder.decode(api, http)
        return self._latest

    def respond(
        self,
        call: Call,
        answer: Reply | Failure,
        *,
        delay: float = 0.0,
        fault: StreamFault | None = None,
    ) -> HttpResponse:
        """Encode the answer. Where no stream was asked for, a fault has its nearest effect."""
        api, streams, self._latest = call.api, call.request.stream, None
        if fault and not streams and isinstance(answer, Reply):
            if fault.kind != "error":
                closes = fault.kind == "close-early"
                return HttpResponse(200, delay=delay if closes else math.inf, dropped=closes)
            answer = Failure(ErrorKind.OVERLOADED)
        if isinstance(answer, Failure):
            cause = call.error if answer == call.rejection else None
            return replace(api.write_failure(answer, cause), delay=delay)

        model = answer.model or call.request.model or "loopsim"
        reply = replace(answer, id=self._fresh_id(api.id_prefix), model=model)
        document = api.write_reply(call, reply)
        api.remember(call, reply, document, self._memory)
        if call.compacts:
            self._memory.summaries[reply.id] = call.history
        # A client that never got this reply is not to blame for repeating its request.
        if fault is None and delay < (call.http.timeout or math.inf):
            api.advance(call, document, self._memory)
        if not streams:
            return api.framed(call, reply, replace(json_response(document), delay=delay))
        writer = api.writer(call, reply, document)
        body = faulty_stream(writer, fault) if fault else ((0.0, writer.whole()),)
        return api.framed(
            call, reply, HttpResponse(200, {"content-type": writer.content_type}, body, delay)
        )

    def _fresh_id(self, prefix: str) -> str:
        return f"{prefix}{self._random.getrandbits(96):024x}"
