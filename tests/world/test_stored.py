"""A file that users keep is replaced whole, or not at all."""

import errno
import os

import pytest

from loopsim.errors import UsageError
from loopsim.stored import check_writable, write_atomically


@pytest.mark.parametrize(
    ("trouble", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), UsageError), (KeyboardInterrupt, KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch, trouble, raised):
    def fail(_):
        raise trouble

    (tmp_path / "report.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        write_atomically(tmp_path / "report.json", "new")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"report.json": "old"}


def test_a_link_and_a_mode_are_kept(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_atomically(tmp_path / "link", "new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_a_path_is_checked_without_leaving_anything(tmp_path):
    (tmp_path / "file").touch()
    check_writable(tmp_path / "new" / "report.json")
    for bad in (tmp_path, tmp_path / "file" / "report.json"):
        with pytest.raises(UsageError, match="Cannot write"):
            check_writable(bad)
    assert [file.name for file in tmp_path.iterdir()] == ["file"]
