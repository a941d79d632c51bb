import pytest
from cassette.loopback import Loopback


@pytest.fixture
def provider(monkeypatch):
    with Loopback() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "my tape.yaml"
