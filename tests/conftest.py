"""Marks the tests that play many whole suites, so that the everyday run stays quick."""

import gc
import os

import pytest

os.environ.update(HF_HUB_OFFLINE="1", DO_NOT_TRACK="1")

SLOW = (
    *("bench/test_command", "cli/", "hunt/", "node/", "pairs/", "suite/", "test_packaging"),
    *("cassette/test_branching", "cassette/test_incidents", "cassette/test_record_and_replay"),
    *("ci/test_live_targets", "ci/test_pytest_plugin", "guards/test_conformance"),
    *("fixes/test_fixes", "fixes/test_quickstart", "learning/test_watching"),
    *("runners/test_clock", "runners/test_misbehaving", "runners/test_transports"),
    *("runners/test_tool_faking", "runners/test_tools_own_code"),
    *("serve/test_command", "serve/test_serve", "world/test_escapes", "world/test_private_files"),
    "test_docs.py::test_commands_on_the_shipped_cassettes",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(part in item.nodeid for part in SLOW):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    # Every SDK is loaded by now. Each live target would otherwise search all of their objects.
    gc.freeze()
