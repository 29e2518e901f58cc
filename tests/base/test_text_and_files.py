import codecs
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.base.files import write_atomically
from paceline.base.text import printable, read_text

TEXT = "a: café\nb: 2\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", name)
        for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
    ]
    + [(codecs.BOM_UTF16_BE, "utf-16-be")],
)
def test_text_as_people_save_it(mark, encoding, ending):
    Path("file").write_bytes(mark + TEXT.replace("\n", ending).encode(encoding))
    assert read_text(Path("file"), 100) == TEXT


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"x" * 101, "limit of 100 bytes"),
        (b"PK\3\4\0\0", "not a text file"),
        (TEXT.encode("utf-16")[:-1], "cut off"),
        (None, "No such file"),
    ],
)
def test_refusals(data, message):
    if data:
        Path("file").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        read_text(Path("file"), 100)


@given(st.text())
def test_printable_leaves_no_control_character_and_no_plain_text_changed(text):
    assert printable(text).isprintable()
    assert printable(text) == text or not text.isprintable()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_atomically(Path("new/file"), b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="Cannot write new/file: No space left"):
        write_atomically(Path("new/file"), b"new")
    assert [(path.name, path.read_bytes()) for path in Path("new").iterdir()] == [("file", b"old")]
