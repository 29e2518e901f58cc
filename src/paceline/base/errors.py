"""The errors that paceline explains itself. The command line prints them without a traceback."""

import difflib
import importlib.util
import reprlib
from collections.abc import Iterable


class PacelineError(Exception):
    """An error whose message says all that the user needs."""


class InputError(PacelineError, ValueError):
    """A bad argument, setting, file or environment. Exit code 2."""


class NonFiniteError(PacelineError, FloatingPointError):
    """An observation, a reward, an action or the loss became NaN or infinite."""


class StorageError(PacelineError, OSError):
    """A file could not be written."""


class WorkerError(PacelineError, RuntimeError):
    """A worker process died or hung."""


class NodeLostError(WorkerError):
    """A worker was lost with its Ray node, which says nothing against the environment."""


class CommandError(PacelineError, RuntimeError):
    """A command that was raced failed."""


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest known name; or nothing."""
    by_folded = {each.casefold(): each for each in known}
    nearest = difflib.get_close_matches(str(name)[:200].casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def missing_extra(subject: str, extra: str) -> InputError:
    return InputError(f"{subject} needs the {extra!r} extra: pip install 'paceline[{extra}]'")


def require_extra(subject: str, extra: str, module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise missing_extra(subject, extra)


_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 100
_BRIEF.maxlevel = 3


def brief(value: object) -> str:
    """`repr`, cut to a length that fits in a message."""
    return _BRIEF.repr(value)
