import codecs
import gzip
import io
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from paceline.base import text as text_module
from paceline.base.errors import InputError
from paceline.base.text import TextStream, printable, read_text

TEXT = "a: café\nb: 2\n"
BOM = "\N{ZERO WIDTH NO-BREAK SPACE}"
UNICODE_ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
# Each way to save text is an encoding and the prefix that is written first.
UNICODE_WAYS = [(encoding, prefix) for encoding in UNICODE_ENCODINGS for prefix in ("", BOM)]
ALL_WAYS = [*UNICODE_WAYS, ("cp1252", "")]

ASCII_TEXTS = st.text("abz019 #:-{}[]\"'\t\n\x1b", min_size=1, max_size=12)
# Short texts with symbols, box drawing or a mix of scripts are what statistical detection misreads.
UNICODE_TEXTS = st.text("a: \n\xa0\xb5\xbd\xd7é€→─λж学🚀", max_size=12)
WESTERN_CHARACTERS = bytes(range(128, 256)).decode("cp1252", errors="ignore")


def read_whole(data):
    Path("file").write_bytes(data)
    return read_text(Path("file"), 1000)


def stream_of(data):
    return TextStream(io.BufferedReader(io.BytesIO(data)), "log")


def read_in_chunks(data, chunk_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_module, "_CHUNK_BYTES", chunk_bytes)
        return "".join(stream_of(data))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("encoding", "prefix"), ALL_WAYS)
def test_each_encoding_and_line_ending_reads_the_same(encoding, prefix, ending):
    data = (prefix + TEXT.replace("\n", ending)).encode(encoding)
    assert read_whole(data) == TEXT
    for chunk_bytes in range(4, 12):
        assert read_in_chunks(data, chunk_bytes) == TEXT
        assert read_in_chunks(gzip.compress(data), chunk_bytes) == TEXT


@given(ASCII_TEXTS, UNICODE_TEXTS, st.integers(40, 60))
@example("a", "", 40)
@example("# ", "→\na: 1", 40)
def test_short_unicode_text_reads_back_in_every_encoding(start, rest, chunk_bytes):
    text = start + rest
    for encoding, prefix in UNICODE_WAYS:
        assert read_whole((prefix + text).encode(encoding)) == text
        assert read_in_chunks((prefix + text * 9).encode(encoding), chunk_bytes) == text * 9


@given(UNICODE_TEXTS)
def test_utf_8_and_text_with_a_bom_may_start_with_any_character(text):
    assert read_whole(text.encode()) == text
    for encoding in UNICODE_ENCODINGS:
        assert read_whole((BOM + text).encode(encoding)) == text


@given(ASCII_TEXTS, st.sampled_from(WESTERN_CHARACTERS), ASCII_TEXTS, st.integers(4, 20))
def test_one_character_of_windows_1252_is_read_wherever_it_is(before, character, after, size):
    text = before + character + after
    assert read_whole(text.encode("cp1252")) == text
    assert read_in_chunks(text.encode("cp1252"), size) == text


def test_an_encoding_that_the_text_declares_is_ignored():
    text = "# coding: cp1252\nname: café\n"
    assert read_whole(text.encode()) == text


def test_an_empty_file_is_empty_text():
    assert read_whole(b"") == ""
    assert "".join(stream_of(b"")) == ""


@pytest.mark.parametrize(
    ("data", "message"),
    [
        pytest.param(b"x" * 1001, "limit of 1,000 bytes", id="too large"),
        pytest.param(b"PK\3\4\0\0", "not a text file", id="zip"),
        pytest.param(b"a: \x81\x8d", "not a text file", id="in no known encoding"),
        pytest.param(TEXT.encode("utf-16")[:-1], "cut off", id="half a character"),
        pytest.param(codecs.BOM_UTF8 + TEXT.encode("cp1252"), "as UTF-8", id="wrong BOM"),
    ],
)
def test_what_is_not_text_or_too_large_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        read_whole(data)


def test_a_missing_file_is_named():
    with pytest.raises(InputError, match="Cannot read absent: No such file"):
        read_text(Path("absent"), 100)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\x81\n1\xc2\xb5s\n", "\N{REPLACEMENT CHARACTER}\n1\xb5s\n"),
        ("1\xb5s\nab".encode("utf-16")[:-1], "1\xb5s\na\N{REPLACEMENT CHARACTER}"),
    ],
)
def test_a_stream_replaces_the_bytes_that_it_cannot_decode(data, expected):
    assert "".join(stream_of(data)) == expected


def test_a_stream_that_ends_within_a_character_keeps_the_text_before_it():
    assert "".join(stream_of("1\xb5s\n2\xb5".encode()[:-1])).startswith("1\xb5s\n2")


def test_a_truncated_gzip_file_gives_what_it_holds_and_says_so():
    stream = stream_of(gzip.compress(TEXT.encode())[:-4])
    assert "".join(stream) == TEXT
    assert stream.is_cut_off


@pytest.mark.parametrize("piece", [TEXT.encode(), b"\xe9"], ids=["lines", "no ASCII at all"])
def test_a_stream_takes_far_less_memory_than_its_file(piece):
    data = piece * (20_000_000 // len(piece))
    read_whole(b"a")  # The memory that imports take is not to be counted.
    tracemalloc.start()
    try:
        n_accents = sum(chunk.count("é") for chunk in stream_of(data))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert n_accents == len(data) // len(piece)
    assert peak_bytes < len(data) / 4


@given(st.text())
def test_printable_leaves_no_control_character_and_no_plain_text_changed(text):
    assert printable(text).isprintable()
    assert printable(text) == text or not text.isprintable()
