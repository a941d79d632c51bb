"""An API that lives in `wire/` needs nothing more to be recorded and replayed."""

from cassette.loopback import Loopback
from harness import cli, write_agent

AGENT = """
import json, boto3

client = boto3.Session("dummy", "dummy", region_name="us-east-1").client(
    "bedrock-runtime", endpoint_url="{url}"
)
SCHEMA = dict(type="object", properties=dict(q=dict(type="string")), required=["q"])
TOOLS = dict(tools=[dict(toolSpec=dict(name="search", inputSchema=dict(json=SCHEMA)))])

def search(q):
    return "a page"

def run(task):
    messages = [dict(role="user", content=[dict(text=task)])]
    while True:
        use, text = None, ""
        reply = client.converse_stream(modelId="a:0", messages=messages, toolConfig=TOOLS)
        for event in reply["stream"]:
            if "contentBlockStart" in event:
                use = event["contentBlockStart"]["start"]["toolUse"]
            elif "contentBlockDelta" in event:
                delta = event["contentBlockDelta"]["delta"]
                text += delta.get("text") or delta["toolUse"]["input"]
        if use is None:
            return text
        use["input"] = json.loads(text)
        result = dict(toolUseId=use["toolUseId"], content=[dict(text=search(**use["input"]))])
        messages.append(dict(role="assistant", content=[dict(toolUse=use)]))
        messages.append(dict(role="user", content=[dict(toolResult=result)]))
"""


def test_a_binary_stream_from_bedrock_is_recorded_and_replayed(tmp_path):
    cassette = tmp_path / "bedrock.yaml"
    with Loopback() as provider:
        target = f"{write_agent(tmp_path, AGENT.format(url=provider.url))}:run"
        recorded = cli("record", target, "-o", cassette)
        assert recorded.returncode == 0, recorded.stdout + recorded.stderr
        replayed = cli("replay", cassette, target)
        assert replayed.returncode == 0, replayed.stdout + replayed.stderr
        assert len(provider.requests) == 3
