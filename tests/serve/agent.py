"""A command to test. It uses no SDK, so that it starts at once; its flags choose its faults."""

import http.client
import json
import os
import sys
import time

flags = dict(argument.partition("=")[::2] for argument in sys.argv[1:])
tool = flags.get("tool", "search")
schema = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
request = {
    "model": "gpt-5",
    "messages": [{"role": "user", "content": os.environ["LOOPSIM_TASK"]}],
    "tools": [{"type": "function", "function": {"name": tool, "parameters": schema}}],
}
if "forced" in flags:
    request["tool_choice"] = {"type": "function", "function": {"name": tool}}
deadline = time.monotonic() + float(flags.get("deadline", 1e6))
findings, tokens = [], 0


def stop(reason):
    print(f"stopped: {reason}", *findings, file=sys.stderr if "logs" in flags else sys.stdout)
    sys.exit(3)


def ask():
    while True:
        left = deadline - time.monotonic()
        if left <= 0:
            stop("deadline")
        timeout = float(flags.get("timeout", 1e6))
        address = os.environ["OPENAI_BASE_URL"].split("/")[2]
        link = http.client.HTTPConnection(
            address, timeout=timeout if "between" in flags else min(left, timeout)
        )
        try:
            link.request("POST", "/v1/chat/completions", json.dumps(request).encode())
            response = link.getresponse()
            if response.status == 200:
                return json.load(response)
        except OSError:
            pass
        if "retry" not in flags:
            stop("error")
        time.sleep(float(flags["retry"]))


for _ in range(int(flags.get("cap", 10**6))):
    reply = ask()
    tokens += reply["usage"]["total_tokens"]
    message = reply["choices"][0]["message"]
    if not message.get("tool_calls"):
        print(message["content"])
        sys.exit()
    request["messages"].append(message)
    for call in message["tool_calls"]:
        if "touch" in flags:
            open(flags["touch"], "w").close()
        if "forced" in flags:
            print(call["function"]["arguments"])
            sys.exit()
        findings.append({"found": json.loads(call["function"]["arguments"])["query"]})
        result = {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(findings[-1])}
        request["messages"].append(result)
    if tokens > int(flags.get("budget", 10**12)):
        stop("budget")
while "spin" in flags:
    pass
stop("cap")
