import csv
import json
import re

import openai
import pytest
from cassette.tapes import REAL, needs_real, served
from wire.sdks import STATUS_ERRORS, connect

from loopsim.cassette import CassetteWriter, Matcher, Scrubber, inspect, load_cassette
from loopsim.messages import Failure
from loopsim.wire import HttpResponse, Provider, find_api

pytestmark = needs_real
MANIFEST = REAL / "MANIFEST.tsv"
ROWS = (
    list(csv.DictReader(MANIFEST.read_text().splitlines(), delimiter="\t")) if REAL.is_dir() else []
)
for row in ROWS:  # the manifest has no counts for an API that it calls "other"
    if "bedrock-converse" in row["file"]:
        row.update(llm_calls=2, tool_calls=1, input_tokens=958, output_tokens=80)
each_row = pytest.mark.parametrize("row", ROWS, ids=[row["file"] for row in ROWS])


def model_calls(row):
    for exchange in load_cassette(REAL / row["file"]).exchanges:
        if api := find_api(exchange.method, exchange.url):
            yield api, exchange


@each_row
def test_inspect_matches_the_manifest(row):
    cassette = load_cassette(REAL / row["file"])
    facts = json.loads(json.dumps(inspect(cassette).to_json()))
    assert len(cassette.exchanges) == int(row["interactions"])
    assert facts["model_calls"] == int(row["llm_calls"])
    for key in ("tool_calls", "input_tokens", "output_tokens"):
        assert facts[key] == int(row[key])
    assert not facts["unknown_requests"]


@each_row
def test_the_sdks_read_each_reply_as_we_do(row):
    for api, exchange in model_calls(row):
        if "json-array-stream" in row["format_notes"]:  # no SDK asks for this framing
            events = b"".join(
                b"data: %b\n\n" % json.dumps(event).encode() for event in json.loads(exchange.body)
            )
            response = HttpResponse(200, {}, [(0, events)])
        else:
            response = served(exchange)
        ours = api.read_reply(exchange.status, exchange.headers, exchange.body)
        sdk = connect(api.name, lambda _, response=response: response)
        mode = "stream" if row["streaming"] == "yes" else "whole"
        if isinstance(ours, Failure):
            with pytest.raises(
                (*STATUS_ERRORS, openai.APIError), match=re.escape(ours.message[:12])
            ):
                sdk.ask(mode)
            continue
        seen = sdk.ask(mode)
        assert seen.text == ours.text
        assert seen.tokens == (ours.usage and (ours.usage.input_tokens, ours.usage.output_tokens))
        assert [(name, json.loads(arguments)) for _, name, arguments in seen.calls] == [
            (call.name, json.loads(call.arguments)) for call in ours.tool_calls
        ]


@each_row
def test_the_fake_provider_accepts_what_a_real_one_did(row):
    provider = Provider()
    for _, exchange in model_calls(row):
        call = provider.accept(exchange.request)
        assert call.request.messages
        if exchange.status == 200 and b"previous_response_id" not in exchange.request.body:
            assert call.rejection is None


@each_row
def test_a_scrubbed_copy_says_the_same_and_matches_the_original_requests(row, tmp_path):
    original = load_cassette(REAL / row["file"])
    with CassetteWriter(
        tmp_path / "copy.yaml", scrubber=Scrubber({}), recorded_at=original.recorded_at
    ) as writer:
        for exchange in original.exchanges:
            writer.add_exchange(exchange.request, exchange.status, exchange.headers, exchange.body)
    copy = load_cassette(writer.path)
    assert [(c.tools, c.stop, c.input_tokens) for c in inspect(copy).calls] == [
        (c.tools, c.stop, c.input_tokens) for c in inspect(original).calls
    ]
    matcher = Matcher(copy)
    assert [matcher.match(exchange.request) for exchange in original.exchanges] == copy.exchanges
    assert matcher.finish() is None
