"""The pytest plugin. It loads none of the harness until a test asks for it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from loopsim.pytest_plugin.conformance import Sessions
    from loopsim.pytest_plugin.fixture import Simulator


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("loopsim", "simulated runaways for agent loops")
    group.addoption("--loopsim-seed", type=int, metavar="N", help="Override every test's seed.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "loopsim: a test that loopsim.conformance() made")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if suite := getattr(metafunc.function, "loopsim_suite", None):
        suite.parametrize(metafunc)


@pytest.fixture
def loopsim(request: pytest.FixtureRequest) -> Simulator:
    """Plays one scenario or cassette: `.play(target, scenario)` and `.replay(target, file)`."""
    from loopsim.pytest_plugin.fixture import Simulator

    return Simulator(request)


@pytest.fixture(scope="module")
def _loopsim_sessions(request: pytest.FixtureRequest) -> Iterator[Sessions]:
    """A target is imported, and its control run done, once for all of its tests."""
    from loopsim.pytest_plugin.conformance import Sessions

    with ExitStack() as runners:
        sessions = Sessions(runners)
        if not hasattr(request.config, "workerinput"):  # an xdist worker may get none of them
            sessions.look_ahead(i for i in request.session.items if i.path == request.path)
        yield sessions
