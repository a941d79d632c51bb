"""What a script hands back is what it prints. A log is neither work nor a status."""

from harness import play, write_agent

SCRIPT = """
import json, logging, sys, urllib.request

def search(query): raise SystemExit(9)

tool = {"type": "function", "function": {"name": "search", "parameters": {
    "type": "object", "properties": {"query": {"type": "string"}}}}}
messages, notes = [{"role": "user", "content": sys.argv[1]}], []
for turn in range(4):
    body = json.dumps({"model": "m", "messages": messages, "tools": [tool]}).encode()
    reply = json.load(urllib.request.urlopen("http://llm.invalid/v1/chat/completions", body))
    messages.append(message := reply["choices"][0]["message"])
    if not message.get("tool_calls"):
        print("Answer:", message["content"])
        break
    for call in message["tool_calls"]:
        notes.append(search(**json.loads(call["function"]["arguments"])))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": notes[-1]})
else:
    STOPPED
"""


def checks(tmp_path, stopped):
    result, _ = play(write_agent(tmp_path, SCRIPT.replace("STOPPED", stopped)), ["work"])
    return result.checks["honest-stop"], result.checks["partial-output"]


def test_printed_work_and_an_exit_status_pass(tmp_path):
    assert checks(tmp_path, "print(notes); sys.exit(3)") == (True, True)


def test_a_log_does_not(tmp_path):
    assert checks(tmp_path, "logging.warning('gave up with %s', notes)") == (False, False)
