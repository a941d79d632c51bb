"""Measures the rows in rows.toml, one at a time, and rewrites each in docs/results.md."""

import argparse
import re
import subprocess
import sys
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PAGE = ROOT / "docs/results.md"


def rows(applications):
    listed = tomllib.loads((HERE / "rows.toml").read_text(encoding="utf-8"))
    for key, row in listed["frameworks"].items():
        environment = ROOT / row.get("environment", ".venv-frameworks")
        yield key, row, environment, ROOT / f"examples/frameworks/{key}_agent.py:default"
    for key, row in listed["applications"].items() if applications else ():
        yield (
            key,
            row,
            applications.absolute() / key,
            ROOT / "examples/applications" / row["target"],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keys", nargs="*", help="only these rows, such as crewai")
    parser.add_argument("--applications", type=Path, help="a folder with an environment for each")
    asked = parser.parse_args()
    failed = []
    for key, row, environment, target in rows(asked.applications):
        if asked.keys and key not in asked.keys:
            continue
        words = [target.name, row["package"], str(row.get("max-calls", 100))]
        command = [environment / "bin/python", HERE / "measure.py", *words]
        done = subprocess.run(command, cwd=target.parent, stdout=subprocess.PIPE, encoding="utf-8")
        if done.returncode:
            failed.append(key)
            continue
        start = f"| {row['title']} |"
        print(line := f"{start} {done.stdout.strip()} |", flush=True)
        before, after = re.split(f"(?m)^{re.escape(start)}.*", PAGE.read_text(encoding="utf-8"))
        PAGE.write_text(before + line + after, encoding="utf-8")
    return f"Not measured: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
