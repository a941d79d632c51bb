"""Installed away from the checkout, with no extra and no SDK, loopsim has all that it needs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import EXAMPLES, ROOT

UV = shutil.which("uv", path=str(Path(sys.executable).parent))


def call(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(UV is None, reason="it needs uv, which scripts/test installs")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_and_run_work_once_installed(tmp_path, source):
    if source == "wheel":
        call(UV, "build", "--wheel", "--out-dir", tmp_path, ROOT, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is not a git checkout")
    call(UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    call(UV, "pip", "install", "--python", "env", package, cwd=tmp_path)
    loopsim = tmp_path / "env/bin/loopsim"
    shutil.copy(EXAMPLES / "patterns/tool_loop.py", tmp_path)

    if source == "wheel":
        assert call(loopsim, "demo", cwd=tmp_path).count("PASS") == 6
    options = ["-k", "endless-tools", "--html", "report.html"]
    said = call(loopsim, "run", "tool_loop.py:Guarded", *options, cwd=tmp_path)
    assert " 0 failed" in said
    assert "endless-tools" in (tmp_path / "report.html").read_text(encoding="utf-8")
