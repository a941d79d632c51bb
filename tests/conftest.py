"""Marks the tests that play many whole suites, so that the everyday run stays quick."""

import os

import pytest

os.environ.update(HF_HUB_OFFLINE="1", DO_NOT_TRACK="1")

SLOW = (
    "corpus/",
    "hunt/",
    "world/test_escapes.py",
    "guards/test_conformance.py",
    "cassette/test_record_and_replay.py",
    "ci/test_pytest_plugin.py",
    "test_packaging.py",
    "[spin",
    "test_a_spin_",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(part in item.nodeid for part in SLOW):
            item.add_marker(pytest.mark.slow)
