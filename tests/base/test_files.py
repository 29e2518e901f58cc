import os
from pathlib import Path

import pytest

from paceline.base.files import write_atomically


def test_a_failed_write_leaves_the_old_file_and_nothing_else(monkeypatch):
    def disk_is_full(_):
        raise OSError(28, "No space left on device")

    write_atomically(Path("new/file"), b"old")
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match="Cannot write new/file: No space left"):
        write_atomically(Path("new/file"), b"new")
    assert [(path.name, path.read_bytes()) for path in Path("new").iterdir()] == [("file", b"old")]


def test_a_file_that_windows_refuses_to_replace_for_a_while_is_written(monkeypatch):
    replace, refusals = Path.replace, [PermissionError(13, "Access is denied")] * 3

    def replace_once_closed(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_once_closed)
    with pytest.raises(OSError, match="Access is denied"):  # Other systems do not wait.
        write_atomically(Path("file"), b"new")
    monkeypatch.setattr("paceline.base.files._READER_WAIT_S", 10)
    write_atomically(Path("file"), b"new")
    assert Path("file").read_bytes() == b"new"
