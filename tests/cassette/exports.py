"""One run, written out in each format that loopsim imports."""

import base64
import json
from datetime import UTC, datetime

START = 1_790_000_000
SYSTEM, TASK, MODEL = "You are a researcher.", "Find the oldest lighthouse.", "gpt-4o"


def run(calls=3, query="page {}", result="Result {}.", answers=True):
    """Each model call: the messages that it was sent, and its reply."""
    history = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": TASK}]
    for n in range(calls):
        function = {"name": "search", "arguments": json.dumps({"q": query.format(n)})}
        call = {"id": f"call_{n}", "type": "function", "function": function}
        reply = {"role": "assistant", "content": None, "tool_calls": [call]}
        if answers and n == calls - 1:
            reply = {"role": "assistant", "content": "It is in Galicia, naïve 日本語."}
        yield history, reply
        told = {"role": "tool", "tool_call_id": f"call_{n}", "content": result.format(n)}
        history = [*history, reply, told]


def iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()


def gen_ai(messages, reply):
    said = {"gen_ai.output.messages": json.dumps([reply])} if reply else {}
    usage = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10} if reply else {}
    asked = {"gen_ai.input.messages": json.dumps(messages), "gen_ai.request.model": MODEL}
    return {"gen_ai.operation.name": "chat", **asked, **said, **usage}


def flat(prefix, value):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            wrapper = {"messages": ".message", "calls": ".tool_call"}.get(prefix.split("_")[-1], "")
            yield from flat(f"{prefix}.{key}{wrapper}", item)
    elif value is not None:
        yield prefix, value


def open_inference(messages, reply):
    return {
        **{"openinference.span.kind": "LLM", "llm.model_name": MODEL},
        **{"llm.token_count.prompt": 100, "llm.token_count.completion": 10},
        **dict([*flat("llm.input_messages", messages), *flat("llm.output_messages", [reply])]),
    }


def otlp(calls, trace="1", convention=gen_ai):
    """A reply that is a string stands for an error."""
    spans = []
    for n, (messages, reply) in enumerate(calls):
        failed = isinstance(reply, str)
        attributes = [
            {"key": key, "value": {"intValue" if type(value) is int else "stringValue": str(value)}}
            for key, value in convention(messages, None if failed else reply).items()
        ]
        span = {"traceId": trace.zfill(32), "spanId": f"{n + 1:016x}", "name": "chat"}
        span["startTimeUnixNano"] = str((START + 2 * n) * 10**9)
        span["endTimeUnixNano"] = str((START + 2 * n + 1) * 10**9)
        span["status"] = {"code": 2, "message": reply} if failed else {}
        spans.append(span | {"attributes": attributes})
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def tempo(calls):
    spans = otlp(calls, convention=open_inference)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    for span in spans:
        span["spanId"] = base64.b64encode(bytes.fromhex(span["spanId"])).decode()
    return {"batches": [{"instrumentationLibrarySpans": [{"spans": spans[::-1]}]}]}


def jaeger(calls):
    """Each call has a span inside it that describes it again."""
    spans = [
        {
            **{"traceID": "1", "spanID": f"{n}{depth}", "operationName": "chat", "duration": 10**6},
            "startTime": (START + 2 * n) * 10**6,
            "references": [{"refType": "CHILD_OF", "spanID": f"{n}0"}] * depth,
            "tags": [{"key": key, "value": value} for key, value in gen_ai(*call).items()],
        }
        for n, call in enumerate(calls)
        for depth in (0, 1)
    ]
    return {"data": [{"traceID": "1", "spans": spans}]}


def langfuse(calls):
    observations = [
        {
            **{"id": str(n), "traceId": "1", "type": "GENERATION", "name": "chat", "model": MODEL},
            **{"startTime": iso(2 * n), "endTime": iso(2 * n + 1)},
            **{"input": json.dumps(messages), "output": reply},
            "usageDetails": {"input": 60, "input_cache_read": 40, "output": 10, "total": 110},
        }
        for n, (messages, reply) in enumerate(calls)
    ]
    return {"trace": {"id": "1"}, "observations": observations[::-1]}


def langsmith(calls):
    runs = [
        {
            **{"id": str(n), "run_type": "llm", "name": "ChatOpenAI"},
            **{"start_time": iso(2 * n)[:-6], "end_time": iso(2 * n + 1)[:-6]},
            **{"inputs": {"messages": messages}, "prompt_tokens": 100, "completion_tokens": 10},
            "outputs": {"model": MODEL, "choices": [{"message": reply}]},
        }
        for n, (messages, reply) in enumerate(calls)
    ]
    return {"id": "top", "trace_id": "1", "run_type": "chain", "child_runs": runs}


def _steps(calls):
    """Each reply's text, its call if it has one, and that call's result."""
    calls = list(calls)
    for (_, reply), (later, _) in zip(calls, [*calls[1:], ([{}], None)], strict=True):
        call = next(iter(reply.get("tool_calls", ())), None)
        call = call and (call["id"], call["function"]["name"], call["function"]["arguments"])
        yield reply["content"] or "", call, later[-1].get("content")


def atif(calls):
    steps = [{"source": "system", "message": SYSTEM}, {"source": "user", "message": TASK}]
    steps.append({"source": "agent", "message": "From another run.", "is_copied_context": True})
    for text, call, result in _steps(calls):
        metrics = {"prompt_tokens": 100, "completion_tokens": 10, "cached_tokens": 40}
        steps.append(step := {"source": "agent", "message": text, "metrics": metrics})
        if call:
            given = json.loads(call[2])
            step["tool_calls"] = [
                {"tool_call_id": call[0], "function_name": call[1], "arguments": given}
            ]
            step["observation"] = {"results": [{"source_call_id": call[0], "content": result}]}
    return {"schema_version": "ATIF-v1.7", "agent": {"model_name": MODEL}, "steps": steps}


def claude_code(calls):
    rows = [("user", {"content": TASK})]
    for n, (text, call, result) in enumerate(_steps(calls)):
        block = {"type": "text", "text": text}
        if call:
            block = {"type": "tool_use", "id": call[0], "name": call[1]}
            block["input"] = json.loads(call[2])
        for part, made in (({"type": "thinking", "thinking": "Hm."}, 1), (block, 10)):
            usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": made}
            about = {"id": f"msg_{n}", "model": "claude-sonnet-4-5", "usage": usage}
            rows.append(("assistant", {"content": [part], **about}))
        if call:
            told = {"type": "tool_result", "tool_use_id": call[0], "content": result}
            rows.append(("user", {"content": [told]}))
    return [{"type": "summary", "summary": "Lighthouses"}] + [
        {"type": role, "uuid": str(n), "sessionId": "1", "message": {"role": role, **message}}
        for n, (role, message) in enumerate(rows)
    ]


def chat(calls):
    *_, (messages, reply) = calls
    return [*messages, reply]


FORMATS = {
    "otlp.json": otlp,
    "tempo.json": tempo,
    "jaeger.json": jaeger,
    "langfuse.json": langfuse,
    "langsmith.json": langsmith,
    "atif.json": atif,
    "claude-code.jsonl": claude_code,
    "chat.json": chat,
    "chat.jsonl": chat,
}


def write(file, document):
    rows = document if file.suffix == ".jsonl" else [document]
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def export(folder, name, **shape):
    return write(folder / name, FORMATS[name](run(**shape)))
