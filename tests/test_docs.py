"""What the docs show is what happens."""

import re
import shlex

import pytest
from harness import EXAMPLES, ROOT, cli, run_suite

from loopsim.cli import COMMANDS
from loopsim.cli.parsing import flags_of, parser_for
from loopsim.scenario.schema import Scenario, Step

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def test_the_readme_shows_real_output():
    command, *shown = blocks("README.md", "console")[0].splitlines()
    printed = cli(*shlex.split(command)[2:], cwd=EXAMPLES / "quickstart").stdout
    for line in shown:
        assert line == "..." or re.sub(r" in [\d.]+ s$", "", line) in printed


def test_the_adapter_example_runs(tmp_path):
    (tmp_path / "example.py").write_text(blocks("docs/adapters.md", "python")[0])
    report = run_suite(f"{tmp_path}/example.py:Summariser", k=["no-stop-word", "refusal"])
    assert [result.verdict for result in report.scenarios] == ["pass", "pass"]


def test_the_scenario_examples_play(tmp_path):
    (tmp_path / "one.yaml").write_text(blocks("docs/scenarios.md", "yaml")[0])
    (tmp_path / "two.py").write_text(blocks("docs/scenarios.md", "python")[0])
    report = run_suite(f"{EXAMPLES}/patterns/tool_loop.py:Guarded", scenarios=tmp_path)
    assert [result.verdict for result in report.scenarios] == ["pass", "pass"]


def test_every_scenario_key_is_documented():
    keys = {*Scenario.model_fields, *Step.model_fields} - {"function"}
    assert [key for key in keys if f"`{key}" not in text_of("docs/scenarios.md")] == []


def test_the_docs_and_the_commands_have_the_same_flags():
    flags = {name: set(flags_of(parser_for(name, each))) for name, each in COMMANDS.items()}
    manual = "\n".join(map(text_of, PAGES))
    every = {flag for each in flags.values() for flag in each if flag.startswith("--")}
    assert (
        sorted(flag for flag in every - {"--help", "--jobs", "--output"} if flag not in manual)
        == []
    )
    for name, rest in re.findall(r"^(?:\$ )?(?:\S+/)?loopsim (\w+) (.*)", manual, re.MULTILINE):
        own = re.sub(r'"[^"]*"', "", rest).partition(" -- ")[0]
        used = re.findall(r"(?<![\w-])--[a-z][\w-]*", own)
        assert name not in flags or set(used) <= flags[name], f"loopsim {name} {rest}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(page), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", ["README.md", "docs/cassettes.md"])
def test_commands_on_the_shipped_cassettes_work(page):
    commands = re.findall(r"^loopsim (.*cassettes/librarian.*)", text_of(page), re.MULTILINE)
    assert commands
    for command in commands:
        one_scenario = ["-k", "recorded-cycle"] * command.startswith("run")
        done = cli(*shlex.split(command, comments=True), *one_scenario)
        assert done.returncode == 0, done.stdout + done.stderr
