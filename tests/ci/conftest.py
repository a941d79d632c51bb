import shutil
from pathlib import Path

import pytest

DATA = Path(__file__).parent / "data"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with agent.py in it, which is also the working directory."""
    folder = tmp_path / "mön projet"
    (folder / ".git").mkdir(parents=True)
    shutil.copy(DATA / "agent.py", folder)
    monkeypatch.chdir(folder)
    return folder
