"""Results go to standard output, and everything else to standard error."""

import contextlib
import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from paceline.base.text import printable


def complain(*messages: str) -> None:
    for line in "\n".join(messages).split("\n"):
        print(printable(line), file=sys.stderr)


def show(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def show_json(data: dict[str, Any], endless: tuple[str, Iterable[float]] | None = None) -> None:
    """`endless` is one more key, with a list that need not fit in memory."""
    text = json.dumps(data, indent=2)
    if endless is None:
        print(text)
        return
    print(text.removesuffix("\n}"), f',\n  "{endless[0]}": [', sep="", end="")
    sys.stdout.writelines(f"{', ' * bool(n)}{each!r}" for n, each in enumerate(endless[1]))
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
