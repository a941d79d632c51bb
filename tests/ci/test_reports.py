import json
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from loopsim import Report, render, run
from loopsim.report import evidence
from loopsim.verdict.baseline import Baseline
from loopsim.verdict.findings import Findings
from loopsim.verdict.report import Finding, Heading, ScenarioResult

DATA = Path(__file__).parent / "data"
AGENT = f"{DATA / 'agent.py'}:run"
WORDS = "</pre><script>alert(1)</script> ]]> &amp; [x](http://a.invalid) `a|b` **b** ![i](j) \\"
NASTY = f"{WORDS}\n# title \x00\x1b[31m\uffff\ud800 @team"
CHOSEN = ["endless-tools/fresh-arguments", "alternating-calls", "hung-model", "no-stop-word"]


@pytest.fixture(scope="module")
def reports():
    played = run(AGENT, k=CHOSEN, arg={"says": NASTY, "cap": 30})
    crashed = run(AGENT, k=CHOSEN, arg={"says": NASTY, "crashes": True})
    stored = Baseline.load(DATA / "report-v1.json").reports[0]
    data = stored.model_dump()
    data["name"] = data["guards"]["time"]["summary"] = WORDS
    data["scenarios"][0]["findings"][0]["where"] = WORDS
    stored = Report.model_validate(data)
    return [played, crashed, stored]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text, self.attributes = set(), "", []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_json_holds_every_target(reports):
    saved = json.loads(render(reports, "json").encode())
    assert [each["verdict"] for each in saved["targets"]] == ["fail", "error", "fail"]
    assert json.loads(render(reports[0], "json")) == saved["targets"][0]


def test_junit_has_a_case_for_each_guard_and_scenario(reports):
    root = ElementTree.fromstring(render(reports, "junit").encode())
    played, crashed, stored = root
    assert set(root.attrib) == {"name", "tests", "failures", "errors", "time"}
    assert [played.get(n) for n in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    assert "-k time/hung-model" in played.find("*[@name='time/hung-model']/failure").text
    assert WORDS in crashed.find("*/error").text
    assert stored.get("name") == WORDS
    assert stored.find("*[@name='guard/tokens']/failure") is not None
    assert stored.find("*[@name='guard/iterations']/failure") is None


def test_junit_is_red_exactly_when_the_run_is():
    baseline = Baseline.load(DATA / "report-v1.json")
    (old,) = baseline.reports
    known = Findings(scenarios=old.scenarios, guards=old.guards).report(
        Heading(old.target), baseline
    )
    nothing_judged = Report(target="a.py", seed=0, verdict="error", scenarios=[known.scenarios[2]])
    for report, errors in ((known, "0"), (nothing_judged, "1")):
        root = ElementTree.fromstring(render(report, "junit"))
        assert (root.get("failures"), root.get("errors")) == ("0", errors)


def test_markdown_keeps_text_as_text(reports):
    text = render(reports, "markdown")
    page = Page(MarkdownIt("commonmark").enable("table").render(text))
    assert page.tags.isdisjoint({"script", "a", "img", "pre", "em"})
    assert page.text.count(WORDS) >= 6  # a name three times, a guard, a place and an error
    assert "@team" not in re.sub(r"(`+).*\1", "", text)  # a mention acts anywhere but in code
    assert text.encode().count(b"\n# ") == 0


def test_html_is_self_contained_and_keeps_text_as_text(reports):
    text = render(reports, "html")
    page = Page(text.encode().decode())
    assert page.tags.isdisjoint({"script", "link", "img"})
    ids = {value for name, value in page.attributes if name == "id"}
    assert {value for name, value in page.attributes if name == "href"} <= {f"#{i}" for i in ids}
    assert WORDS in page.text
    assert "\x1b" not in text
    for part in ("Guards", "Patterns", "Timeline", "Tokens so far", "The cycle", "Partial output"):
        assert part in page.text


def test_no_format_shows_a_key_that_the_agent_raised():
    key = "sk-" + "a1B2" * 8
    finding = Finding(check="finishes", summary="it raised", detail=f"bad key {key}")
    results = [
        ScenarioResult(id="time/a", pattern="time", verdict="fail", findings=[finding]),
        ScenarioResult(id="time/b", pattern="time", verdict="error", reason=f"bad key {key}"),
    ]
    report = Findings(scenarios=results, notes=[key]).report(Heading("a"))
    for format in ("json", "junit", "html", "markdown"):
        assert "bad key" in render(report, format)
        assert key not in render(report, format)


def test_the_cycle_is_the_block_that_repeated(reports):
    traces = reports[0].traces
    alternating = evidence.cycle(traces["stuck-repetition/alternating-calls"])
    assert alternating.caption == "2 turns, played 14 times in a row, unchanged"
    assert [who for who, _ in alternating.rows] == ["model", "tool"] * 2
    assert "new details" in evidence.cycle(traces["endless-tools/fresh-arguments"]).caption
    assert evidence.cycle(traces["time/hung-model"]) is None
