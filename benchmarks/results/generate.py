"""Runs the rows in rows.toml, saves each under saved/, and writes docs/results.md from them."""

import argparse
import subprocess
import sys
import time
from fnmatch import fnmatch

from rows import LISTED, ROOT, ROWS

from loopsim.cli.output import write_file


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="only these, such as crewai.default or '*.hunt'")
    parser.add_argument("--render", action="store_true", help="run nothing: use the saved rows")
    parser.add_argument("--check", action="store_true", help="write nothing: exit 1 on a change")
    parser.add_argument("--no-setup", action="store_true", help="use the environments as they are")
    asked = parser.parse_args()
    for pattern in asked.rows:
        if not any(fnmatch(row.id, pattern) for row in ROWS):
            parser.error(f"no row matches {pattern}. The rows: {', '.join(r.id for r in ROWS)}")
    patterns = [] if asked.render else asked.rows or ["*"]
    chosen = [row for row in ROWS if any(fnmatch(row.id, pattern) for pattern in patterns)]
    for folder in [] if asked.no_setup else dict.fromkeys(row.environment for row in chosen):
        arguments = LISTED["environments"][folder].split()
        subprocess.run([ROOT / "scripts/setup", folder, *arguments], check=False)

    changed = []

    def save(file, text):
        same = file.exists() and file.read_text(encoding="utf-8") == text
        if not same:
            changed.append(file)
            if not asked.check:
                write_file(file, text)
        return "same" if same else "changed"

    for row in chosen:
        started = time.monotonic()
        print(f"{row.id:<40}{save(row.file, row.run()):<9}", end="")
        print(f"{time.monotonic() - started:4.0f} s", flush=True)

    from page import page

    print(f"{'docs/results.md':<40}{save(ROOT / 'docs/results.md', page())}")
    if lacking := [row.id for row in ROWS if "problem" in row.saved()[0]]:
        print(f"No result for: {', '.join(lacking)}", file=sys.stderr)
    return 1 if asked.check and changed else 2 if lacking else 0


if __name__ == "__main__":
    sys.exit(main())
