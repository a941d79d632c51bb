"""A chat completion with no SDK, which costs a test next to nothing."""

import json
import urllib.request


def complete(messages, **options):
    body = json.dumps({"model": "gpt-4o", "messages": messages, **options}).encode()
    request = urllib.request.Request("https://provider.invalid/v1/chat/completions", body)
    return json.load(urllib.request.urlopen(request, timeout=600))["choices"][0]["message"]


def tool(name, **types):
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in types.items()}}
    function = {"name": name, "parameters": schema | {"required": list(types)}}
    return {"type": "function", "function": function}


class Chat:
    def __init__(self, system, task, **options):
        self.history = [{"role": "system", "content": system}, {"role": "user", "content": task}]
        self.options = options

    def ask(self):
        self.history.append(complete(self.history, **self.options))
        return self.history[-1]["content"] or ""

    def tell(self, text):
        self.history.append({"role": "user", "content": text})

    def calls(self):
        for call in self.history[-1].get("tool_calls") or ():
            yield call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])

    def answer(self, call_id, text):
        self.history.append({"role": "tool", "tool_call_id": call_id, "content": text})
