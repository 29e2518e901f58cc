"""Print results to standard output, and everything else to standard error."""

import contextlib
import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from paceline.base.display import discard_unwritten, print_or_drop
from paceline.base.errors import StorageError
from paceline.base.text import printable


def replace_closed_streams() -> None:
    """Give the null device to each standard stream that the program was started without.

    Otherwise the next file to be opened would take its number, and receive what is printed.
    """
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)  # This takes the lowest free number.
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, "r" if name == "stdin" else "w"))


def print_to_stderr(*messages: str) -> None:
    """Print an error, a warning or a notice to standard error."""
    for line in "\n".join(messages).split("\n"):
        print_or_drop(printable(line), sys.stderr)


def show(text: str) -> None:
    """Print a command's result."""
    with _reporting_output_errors():
        print(_encodable(text))


def show_summary(text: str) -> None:
    """Print what a command has also saved. It has succeeded even if this cannot be printed."""
    print_or_drop(_encodable(text), sys.stdout)


def _encodable(text: str) -> str:
    """Escape any character that standard output cannot encode."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


@contextlib.contextmanager
def _reporting_output_errors() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has had enough, which needs no message.
        raise
    except OSError as error:
        discard_unwritten(sys.stdout)
        raise StorageError(f"Cannot write to standard output: {error.strerror}.") from None


@_reporting_output_errors()
def show_json(data: dict[str, Any], streamed: tuple[str, Iterable[float]] | None = None) -> None:
    """Print one JSON object.

    Args:
        streamed: One more key and its numbers. They are printed as they come, so they need not
            fit in memory.
    """
    text = json.dumps(data, indent=2)
    if streamed is None:
        print(text)
        return
    key, numbers = streamed
    print(text.removesuffix("\n}"), f',\n  "{key}": [', sep="", end="")
    separator = ""
    for number in numbers:
        sys.stdout.write(f"{separator}{number!r}")
        separator = ", "
    print("]\n}")


def show_result(result: Any, is_json: bool) -> None:
    if is_json:
        show_json(result.to_dict())
    else:
        show(str(result))


@contextlib.contextmanager
def stdout_kept_clean(is_json: bool) -> Iterator[None]:
    """With `--json`, send what an environment prints, from Python or C, to standard error."""
    if not is_json:
        yield
        return
    import ctypes

    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        if sys.platform != "win32":
            ctypes.CDLL(None).fflush(None)
        os.dup2(original, 1)
        os.close(original)
