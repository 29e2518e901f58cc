"""Close several things, so that an error in one leaves none of the others open."""

import contextlib
from collections.abc import Iterable
from typing import Any


def close_each(things: Iterable[Any]) -> None:
    """Call each one's `close`, in reverse order."""
    with contextlib.ExitStack() as stack:
        for thing in things:
            stack.callback(thing.close)
