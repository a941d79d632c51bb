"""The rows of the results page: running one, and what is saved of it."""

import json
import subprocess
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from loopsim.bench.other_environment import interpreter
from loopsim.bench.scores import Entry
from loopsim.bench.targets import Contender
from loopsim.config import Plan
from loopsim.errors import UsageError
from loopsim.verdict.report import Report

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
LISTED = tomllib.loads((HERE / "rows.toml").read_text(encoding="utf-8"))
VARIANTS = {
    "default": "defaults",
    "own_guards": "own guards",
    "with_loopsim_guards": "loopsim.guards",
}
_VERSIONS = """
import json, platform, sys
from importlib.metadata import version
print(json.dumps({"Python": platform.python_version()} | {n: version(n) for n in sys.argv[1:]}))
"""
_WORDING = {"title": True, "findings": {"__all__": {"fix", "detail"}}}


@dataclass(frozen=True)
class Row:
    id: str
    title: str
    target: str
    environment: str
    packages: list[str]

    @property
    def file(self):
        return HERE / "saved" / f"{self.id}.jsonl"

    def run(self):
        """The lines of its file: a head, then one for each scenario or finding."""
        head = {"schema": 1}
        try:
            python = interpreter(ROOT / self.environment)
            asked = _run([python, "-c", _VERSIONS, "agent-loopsim", *self.packages])
            if asked.returncode:
                raise UsageError(asked.stderr.splitlines()[-1])
            head["versions"] = json.loads(asked.stdout)
            head["report"], items = (
                self._hunt(python) if self.id.endswith(".hunt") else self._suite()
            )
        except UsageError as error:
            head["problem"], items = str(error), []
        text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in (head, *items))
        return text.replace(f"{ROOT}/", "")

    def _suite(self):
        plan = Plan.of(self.target, {}, folder=ROOT)
        entry = Contender(self.id, plan, ROOT / self.environment).run()
        if entry.report is None:
            raise UsageError(entry.problem)
        left_out = {"scenarios": {"__all__": _WORDING}, "guards": {"__all__": {"fix"}}}
        report = entry.report.model_dump(mode="json", exclude_defaults=True, exclude=left_out)
        return report, report.pop("scenarios", [])

    def _hunt(self, python):
        with tempfile.TemporaryDirectory() as scratch:
            summary = Path(scratch, "hunt.json")
            options = ["--budget", str(LISTED["hunt-budget"]), "--time-limit", "3600"]
            files = ["--json", summary, "--out", scratch]
            done = _run([python, "-m", "loopsim", "hunt", self.target, *options, *files])
            if not summary.exists():
                raise UsageError(done.stderr.strip().rpartition("\n")[2])
            report = json.loads(summary.read_bytes())
        kept = ("check", "summary", "explanation", "scenario")
        return report, [{key: found[key] for key in kept} for found in report.pop("findings")]

    def saved(self):
        if not self.file.exists():
            return {"problem": "it has not been run"}, []
        head, *items = map(json.loads, self.file.read_bytes().splitlines())
        return head, items

    def entry(self):
        head, scenarios = self.saved()
        if "problem" in head:
            return Entry(self.title, problem=head["problem"])
        return Entry(self.title, Report.model_validate(head["report"] | {"scenarios": scenarios}))


def _run(command):
    return subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=False)


def framework_row(key, variant):
    about = LISTED["frameworks"][key]
    hunted = variant == "hunt"
    return Row(
        f"{key}.{variant}",
        about["title"] if hunted else f"{about['title']}, {VARIANTS[variant]}",
        f"examples/frameworks/{key}_agent.py:{'own_guards' if hunted else variant}",
        about.get("environment", ".venv-frameworks"),
        about["packages"],
    )


FRAMEWORKS = [framework_row(key, each) for key in LISTED["frameworks"] for each in VARIANTS]
HUNTS = [framework_row(key, "hunt") for key in LISTED["frameworks"]]
PEERS = [
    Row(
        f"peers.{key}", target=f"benchmarks/results/peers.py:{key}", environment=".venv-peers", **it
    )
    for key, it in LISTED["peers"].items()
]
ROWS = [*PEERS, *FRAMEWORKS, *HUNTS]
