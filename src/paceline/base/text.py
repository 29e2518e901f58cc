"""Read text files in the encodings that people save them in, and make text safe to print."""

import codecs
import gzip
import io
import itertools
import json
import math
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from paceline.base.errors import InputError

_CHUNK_BYTES = 256 * 1024
_GZIP_MAGIC = b"\x1f\x8b"
_UNMARKED_ENCODINGS = ["utf-8", "cp1252"]
_NON_ASCII_BYTES = bytes(range(128, 256))


def read_text(path: Path, max_bytes: int) -> str:
    """Read UTF-8, UTF-16, UTF-32 or Windows-1252, with any line ending turned into `\\n`."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise cannot_read(path, error) from None
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes for such a file.")
    # A BOM, or the zero bytes beside an ASCII character, settle the encoding. Despite its module,
    # `detect_encoding` looks at nothing else, and answers "utf-8" if there is neither.
    detected = json.detect_encoding(data)
    encodings = _UNMARKED_ENCODINGS if detected == "utf-8" else [detected.removesuffix("-sig")]
    text = _decode(data, encodings)
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text file, or is cut off. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes, encodings: list[str]) -> str | None:
    """Decode `data` in one of the `encodings`, preferring UTF-8. Return None if none fits."""
    import charset_normalizer  # Most commands read no text file, and need not wait for this import.

    match = charset_normalizer.from_bytes(
        data,
        cp_isolation=encodings,
        preemptive_behaviour=False,  # Ignore any `coding:` that the text happens to contain.
        # The library also scores how much a sample looks like prose, which misjudges short files
        # of settings. With a sample of one byte and no threshold, only validity decides.
        steps=1,
        chunk_size=1,
        threshold=math.inf,
    ).best()
    return None if match is None else str(match)


class TextStream:
    """Iterates over the text of a file of any size, which may be gzipped, in constant memory.

    It reads the same encodings and line endings as `read_text`, but replaces the bytes that it
    cannot decode instead of refusing the file. `label` names the file in errors.
    """

    def __init__(self, file: io.BufferedReader, label: str) -> None:
        self._file = file
        self._label = label
        self.is_cut_off = False
        """Whether the file is gzipped and ended before its compressed data did."""

    def __iter__(self) -> Iterator[str]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        for text in _decode_chunks(self._read_chunks()):
            yield newlines.decode(text)
        yield newlines.decode("", final=True)

    def _read_chunks(self) -> Iterator[bytes]:
        try:
            is_gzipped = self._file.peek(2).startswith(_GZIP_MAGIC)
            # Unlike `read`, `read1` returns all the data that comes before a truncation.
            read = gzip.GzipFile(fileobj=self._file).read1 if is_gzipped else self._file.read
            while chunk := read(_CHUNK_BYTES):
                yield chunk
        except EOFError:
            self.is_cut_off = True
        except (OSError, zlib.error) as error:
            raise InputError(f"Cannot read {self._label}: {error}.") from None


def _decode_chunks(chunks: Iterator[bytes]) -> Iterator[str]:
    first = next(chunks, b"")
    chunks = itertools.chain([first], chunks)
    encoding = json.detect_encoding(first)
    if encoding != "utf-8":
        yield from codecs.iterdecode(chunks, encoding, errors="replace")
        return
    # A log in Windows-1252 may be plain ASCII for many chunks, so each chunk is judged by itself.
    for chunk in _ending_in_whole_characters(chunks):
        yield _decode(chunk, _UNMARKED_ENCODINGS) or chunk.decode(encoding, errors="replace")


def _ending_in_whole_characters(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Move the non-ASCII bytes that end a chunk to the next one, to split no UTF-8 character."""
    carried = b""
    for chunk in chunks:
        data = carried + chunk
        # Data without any ASCII is passed on whole, so that what is carried cannot grow.
        complete = data.rstrip(_NON_ASCII_BYTES) or data
        carried = data[len(complete) :]
        yield complete
    yield carried


def cannot_read(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror or error}.")


def shortened(text: str, width: int) -> str:
    """Cut `text` to `width` by dropping its middle, since long names often differ at the end."""
    if len(text) <= width:
        return text
    head_length = width // 3
    tail_length = width - head_length - len("...")
    return f"{text[:head_length]}...{text[-tail_length:]}"


def printable(text: str) -> str:
    """Escape line breaks and control characters, so that a terminal shows them as text."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
