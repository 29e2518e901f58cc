"""Read text as people save it, and show theirs safely."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from paceline.base.errors import InputError

# UTF-32 comes first because its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_CHUNK_BYTES, _GZIP_MARK = 1 << 18, b"\x1f\x8b"


def read_text(path: Path, max_bytes: int) -> str:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252, with any line ending turned into `\\n`."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise cannot_read(path, error) from None
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes for such a file.")
    for encoding in _candidate_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{path} is not a text file, or is cut off. Save it as UTF-8.")


class TextStream:
    """The same kinds of text in chunks, also from gzip. Bytes that make no sense are replaced."""

    def __init__(self, file: io.BufferedReader, label: str) -> None:
        self._file, self._label = file, label
        self.is_cut_off = False
        """Whether gzip data ended too early."""

    def __iter__(self) -> Iterator[str]:
        decoder = None
        for data in self._bytes():
            if decoder is None:
                encoding = _candidate_encodings(data)[0]
                # A stray byte is most likely Windows-1252's micro sign, or an accent.
                errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
                decoder = io.IncrementalNewlineDecoder(
                    codecs.getincrementaldecoder(encoding)(errors), translate=True
                )
            text = decoder.decode(data)
            yield text if text.isascii() else text.translate(_STRAY_BYTES)

    def _bytes(self) -> Iterator[bytes]:
        file: IO[bytes] | gzip.GzipFile = self._file
        try:
            if not self._file.peek(2).startswith(_GZIP_MARK):
                yield from iter(lambda: self._file.read(_CHUNK_BYTES), b"")
                return
            file = gzip.GzipFile(fileobj=file)
            yield from iter(lambda: file.read1(_CHUNK_BYTES), b"")
        except EOFError:
            self.is_cut_off = True
        except (OSError, zlib.error) as error:
            raise InputError(f"Cannot read {self._label}: {error}.") from None


_STRAY_BYTES = {0xDC00 + n: bytes([n]).decode("cp1252", "replace") for n in range(128, 256)}


def _candidate_encodings(data: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return (encoding,)
    # Without a mark, UTF-16 shows in the zero byte of its first character.
    if data[1:2] == b"\0":
        return ("utf-16-le",)
    if data[:1] == b"\0":
        return ("utf-16-be",)
    return ("utf-8", "cp1252")


def cannot_read(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror or error}.")


def shortened(text: str, width: int) -> str:
    """Without its middle, since long names often differ only at the end."""
    kept = width // 3
    return text if len(text) <= width else f"{text[:kept]}...{text[kept + 3 - width :]}"


def printable(text: str) -> str:
    """Escape line breaks and control characters, so that a terminal shows them as text."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
