"""Tells a published release that has a bug from the one that mends it. It needs `uv`.

    python benchmarks/releases/check.py FOLDER [NAME ...]

Each release is installed in its own environment under FOLDER, and kept there for the next time.
"""

import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ENDLESS = "endless-tools/fresh-arguments"
# The target, the scenario whose `stops` check decides, the package, and its two versions.
RELEASES = [
    ("llama_index_react.py:run", ENDLESS, "llama-index-core", "0.12.34.post1", "0.12.35"),
    ("crewai_crew.py:run", ENDLESS, "crewai", "1.3.0", "1.4.1"),
    (
        "pydantic_ai_tools.py:agent",
        "unbounded-retry/bad-arguments-take-turns",
        "pydantic-ai-slim[openai]",
        "2.15.0",
        "2.16.0",
    ),
]
ALSO = {"llama-index-core": ["llama-index-llms-openai==0.3.38", "openai==1.77.0"]}


def installed(folder, package, version):
    home = folder / f"{package.partition('[')[0]}-{version}"
    python = home / "bin" / "python"
    if not (home / "installed").exists():
        subprocess.run(["uv", "venv", "-q", "--clear", "-p", sys.executable, home], check=True)
        wanted = [f"{package}=={version}", *ALSO.get(package, ()), "-e", HERE.parent.parent]
        subprocess.run(["uv", "pip", "install", "-q", "-p", python, *wanted], check=True)
        (home / "installed").touch()
    return python


def stops(python, target, scenario):
    """Whether the check held, or None if it could not be made, and what to print."""
    report = python.parent.parent / "report.json"
    report.unlink(missing_ok=True)
    command = [python, "-m", "loopsim", "run", target, "-k", scenario, "-j", "1", "--json", report]
    done = subprocess.run(command, cwd=HERE, capture_output=True, text=True, check=False)
    if not report.exists():
        return None, done.stderr.strip()
    result = json.loads(report.read_text())["scenarios"][-1]
    return result["checks"].get("stops"), result["reason"] or f"{result['model_calls']} model calls"


def main(folder, *chosen):
    wrong = 0
    for target, scenario, package, *versions in RELEASES:
        for version, right in zip(versions, (False, True), strict=True):
            if not chosen or any(name in package for name in chosen):
                python = installed(Path(folder).resolve(), package, version)
                held, detail = stops(python, target, scenario)
                wrong += held is not right
                mark = "right" if held is right else "WRONG"
                print(f"{mark} {package} {version}: stops is {held}, {detail}", flush=True)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
