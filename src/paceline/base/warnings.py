"""Warnings that point at the user's own line."""

import inspect
import warnings

# `contextlib` runs our context managers, so its frames can lie between ours and the user's.
_NOT_THE_USERS = ("paceline", "contextlib")


def warn(message: str) -> None:
    """Issue a `UserWarning` from the innermost caller outside paceline."""
    frame = inspect.currentframe()
    stacklevel = 1
    while frame is not None and frame.f_back is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _NOT_THE_USERS:
            break
        frame = frame.f_back
        stacklevel += 1
    warnings.warn(message, stacklevel=stacklevel)
