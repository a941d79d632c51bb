"""Plays whole suites against agents whose right verdict is known, and prints each that is wrong.

    python benchmarks/verdicts.py [pairs] [sound] [examples] [NAME ...]

The tests play only the scenario that decides each of these. A NAME is part of a target's name.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from corpus import table as corpus
from pairs import table as pairs

import loopsim

ROOT = Path(__file__).parent.parent


def targets():
    """The group, the target, its options, and the exit status that it must give."""
    for file in sorted(pairs.LOOPS.glob("*.py")):
        for side, status in (
            (("buggy", 1), ("fixed", 0)) if file.stem not in ("base", "any_pair") else ()
        ):
            yield "pairs", f"{file}:{side}", pairs.options(file.stem), status
    for name in corpus.SOUND:
        yield "sound", corpus.target(name), corpus.options(name), 0
    for pattern, name in (("guarded/*_agent.py", "run"), ("patterns/*.py", "Guarded")):
        for file in sorted((ROOT / "examples").glob(pattern)):
            yield "examples", f"{file}:{name}", {}, 0


def reasons(report):
    guards = [f"{layer}: {guard.summary}" for layer, guard in report.guards.items() if guard.fails]
    failed = [f"{r.id} ({f.check})" for r in report.scenarios for f in r.findings]
    return (
        guards + failed + [f"{r.id}: {r.reason}" for r in report.scenarios if r.verdict == "error"]
    )


def main(chosen):
    wrong = 0
    for group, target, options, status in targets():
        name = Path(target).name
        if not chosen or any(word == group or word in name for word in chosen):
            report = loopsim.run(target, **options)
            wrong += report.exit_code != status
            mark = "right" if report.exit_code == status else "WRONG"
            print(
                f"{mark} {name} exits {report.exit_code}",
                *reasons(report)[:4],
                sep="; ",
                flush=True,
            )
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
