import gzip
import json
import zlib

import brotli
import pytest
import yaml
import zstandard
from cassette.tapes import record

from loopsim.cassette import CassetteError, inspect, load_cassette
from loopsim.safe_yaml import YamlLimitError, load_yaml

REPLY = b'{"choices": [{"message": {"content": "h\xc3\xa9"}, "finish_reason": "stop"}]}'
BOMB = "a: &a [x, x]\n" + "".join(
    f"{chr(98 + i)}: &{chr(98 + i)} [{f'*{chr(97 + i)}, ' * 9}]\n" for i in range(12)
)


def foreign(body=None, encoding="identity"):
    request = {"method": "POST", "uri": "https://a.invalid/chat/completions", "body": "{}"}
    response = {
        "status": {"code": 200, "message": "OK"},
        "headers": {"Content-Encoding": [encoding]},
        "body": {"string": body or REPLY.decode()},
    }
    return {"interactions": [{"request": request, "response": response}] * 2, "version": 1}


def load(tmp_path, data):
    path = tmp_path / "my tape é.yaml"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return load_cassette(path)


@pytest.mark.parametrize("dump", [yaml.dump, json.dumps])
def test_files_as_people_save_them(tmp_path, dump):
    text = dump(foreign(), indent=4)
    for data in (
        text,
        "\ufeff" + text.replace("\n", "\r\n"),
        gzip.compress(text.encode(), mtime=0),
    ):
        assert [exchange.body for exchange in load(tmp_path, data).exchanges] == [REPLY] * 2


def test_our_own_cassette_survives_windows(tmp_path):
    original = record(tmp_path / "own.yaml", mode="stream")
    saved = load(tmp_path, "\ufeff" + (tmp_path / "own.yaml").read_text().replace("\n", "\r\n"))
    assert [(e.request, e.body) for e in saved.exchanges] == [
        (e.request, e.body) for e in original.exchanges
    ]


@pytest.mark.parametrize(
    ("encoding", "library"),
    [("gzip", gzip), ("deflate", zlib), ("br", brotli), ("zstd", zstandard)],
)
def test_compressed_bodies(tmp_path, encoding, library):
    for body in (library.compress(REPLY), REPLY):  # recorders keep the header either way
        exchange = load(tmp_path, yaml.dump(foreign(body, encoding))).exchanges[0]
        assert (exchange.body, exchange.headers) == (REPLY, {})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (" \n", "is empty"),
        ("interactions: []\nversion: 1\n", "is empty"),
        ("services: {web: {}}", "no format that loopsim reads"),
        ('{"log": {"entries": []}}', "no format that loopsim reads"),
        ("interactions: [7]\nversion: 1", "interaction 1 is truncated or malformed"),
        ("requests: [{}]\nresponses: []", "truncated"),
        (b"\x89PNG\r\n", "not UTF-8"),
        (gzip.compress(b"version: 1" * 99, mtime=0)[:-9], "gzip data is truncated"),
        ("a: !!python/object/apply:os.getcwd []", "not plain YAML"),
        ("version: 1\nloopsim: {format: 2}\ninteractions: [{}]", "a newer loopsim"),
        (BOMB, "more than 2,000,000 values"),
        ("a: " + "[" * 200 + "]" * 200, "nested more than 100"),
        ("a: " + "[" * 100_000, "nest"),
        ('{"a":' * 100_000, "past a limit"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_files_name_their_cause(tmp_path, data, cause):
    with pytest.raises(CassetteError, match=cause):
        load(tmp_path, data)


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "absent.yaml", tmp_path):
        with pytest.raises(CassetteError, match="cannot read"):
            load_cassette(path)


def test_decompression_is_limited_over_the_whole_file(tmp_path):
    body = gzip.compress(bytes(1 << 20), mtime=0) * 70
    with pytest.raises(CassetteError, match=r"interaction 2 .* limit of 128 MiB"):
        load(tmp_path, yaml.dump(foreign(body, "gzip")))


def test_no_truncation_goes_unnoticed(tmp_path):
    record(tmp_path / "own.yaml", turns=1)
    for data in ((tmp_path / "own.yaml").read_bytes(), yaml.dump(foreign()).encode()):
        for length in range(0, len(data) - len(" true\n"), 7):
            with pytest.raises(CassetteError):
                load(tmp_path, data[:length])


def test_unknown_apis_are_counted_and_named_without_their_keys(tmp_path):
    document = foreign()
    document["interactions"][0]["request"]["uri"] = "https://u:pw@b.invalid/\x1b[2Jchat?key=abc"
    summary = inspect(load(tmp_path, yaml.dump(document)))
    assert summary.to_json()["model_calls"] == 0
    assert r"POST b.invalid/\x1b[2Jchat x2" in summary.to_text()


def test_yaml_limits():
    assert load_yaml("a: &x [1]\nb: *x", max_nodes=7) == {"a": [1], "b": [1]}
    deep = "".join(f"a{i + 1}: &a{i + 1} {'[' * 60}*a{i}{']' * 60}\n" for i in range(2))
    wide = f"a: &a {'x' * 1_000_000}\nb: [{'*a,' * 300}]"
    for text in (
        "a: &x [1, 2]\nb: *x\nc: " + str([0] * 999),
        "&x [*x]",
        "a0: &a0 1\n" + deep,
        wide,
    ):
        with pytest.raises(YamlLimitError):
            load_yaml(text, max_nodes=1000)
    for text in ("a: 2026-13-45", "a: !!int x", "a: *nothing", "a: \ud800", "a: \0"):
        with pytest.raises(yaml.YAMLError):
            load_yaml(text)
