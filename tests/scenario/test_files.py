"""Scenario files: the catalogue, people's own, and bad ones."""

import json

import jsonschema
import pytest
import yaml
from harness import ROOT, run_suite

from loopsim.errors import UsageError
from loopsim.scenario.files import catalogue, dump_scenario, load_scenarios, select
from loopsim.scenario.schema import PATTERNS, Scenario

GOOD = """\
version: 1
id: endless-tools/café
title: naïve “quotes”
opening: [work]
cycle:
  - do: error
    error: quota
"""


def load(folder, content, name="my scenario.yaml"):
    file = folder / name
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_scenarios([file])


def test_the_catalogue_covers_every_pattern_and_explains_itself():
    assert len(catalogue()) >= 60
    for pattern in PATTERNS:
        assert len(select(catalogue(), [pattern])) >= 3
    for scenario in catalogue():
        assert all([scenario.title, scenario.why, scenario.fix])
        assert (ROOT / "scenarios" / f"{scenario.id}.yaml").exists()


def test_the_published_schema_is_current_and_accepts_the_catalogue():
    published = json.loads((ROOT / "docs/scenario.schema.json").read_text())
    assert published == Scenario.model_json_schema(), "see docs/architecture.md to write it again"
    validator = jsonschema.Draft202012Validator(published)
    for file in (ROOT / "scenarios").rglob("*.yaml"):
        validator.validate(yaml.safe_load(file.read_text()))


def test_a_saved_scenario_reads_back_the_same():
    for scenario in catalogue():
        assert Scenario.model_validate(yaml.safe_load(dump_scenario(scenario))) == scenario


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.encode("utf-8-sig"),
        GOOD.replace("\n", "\r\n"),
        f"---\n# note\n{GOOD}\n\n",
        GOOD.strip(),
    ],
)
def test_a_file_as_people_save_it_is_the_same_scenario(tmp_path, saved):
    assert load(tmp_path, saved) == load(tmp_path, GOOD)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD.replace("cycle:", "cylce:"), ":5: unknown key 'cylce'. Did you mean 'cycle'?"),
        (GOOD.replace("error: q", "eror: q"), ":7: unknown key 'eror'. Did you mean 'error'?"),
        (GOOD.replace("quota", "qouta"), ":7: error: 'qouta' is not one of"),
        (GOOD.replace("[work]", "[wrok]"), "Did you mean 'work'?"),
        (GOOD.replace("[work]", "work"), ":4: opening: expected a list"),
        (GOOD + "    width: 2\n", ":6: cycle: width cannot be used with 'do: error'"),
        (GOOD + "cycle: [work]\n", ":8: the key 'cycle' is given twice"),
        (GOOD.replace("version: 1\n", ""), "Add 'version: 1'"),
        (GOOD.replace("version: 1", "version: 2"), "needs a newer loopsim"),
        (GOOD.partition("cycle")[0], "needs a 'cycle'"),
        (GOOD + "\t- work", "not valid YAML"),
        ("", "is empty"),
        (GOOD.encode("utf-16"), "Save it as UTF-8"),
        (GOOD + "#" * 1_000_000, "at most 1,000,000 bytes"),
        ("!!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    with pytest.raises(UsageError) as raised:
        load(tmp_path, content)
    assert str(raised.value).startswith(str(tmp_path / "my scenario.yaml"))
    assert message in str(raised.value)


def test_an_empty_folder_is_not_an_empty_suite(tmp_path):
    with pytest.raises(UsageError, match="holds no scenario"):
        load_scenarios([tmp_path])


def test_a_scenario_can_be_a_function(tmp_path):
    source = '''
from loopsim import Step, scripted

@scripted("unbounded-retry/long-histories-fail")
def long_histories_fail(request, turn):
    """requests fail once the history is long"""
    return Step(do="error") if len(request.messages) > 6 else Step()
'''
    load(tmp_path, source, "mine.py")
    report = run_suite(f"{ROOT}/examples/patterns/tool_loop.py:Guarded", scenarios=tmp_path)
    (result,) = report.scenarios
    assert (result.verdict, result.tool_calls) == ("pass", 3)
    assert result.title == "requests fail once the history is long"
