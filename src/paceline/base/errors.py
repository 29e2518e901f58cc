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
    """A worker was lost because its Ray node went down, so the environment is not at fault."""


class PeerLostError(WorkerError):
    """A learner lost its connection to another, whose own fault is the likely cause."""


class PlayerError(PacelineError, RuntimeError):
    """A Unity player did not connect, died, hung, or sent what cannot be read."""


class EnvStoppedError(PacelineError, RuntimeError):
    """The user stopped the environment, as by leaving Play in the Unity Editor."""


class CommandError(PacelineError, RuntimeError):
    """A command that `paceline race` was timing failed."""


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """Suggest the closest known name in a sentence to append to a message, or return ""."""
    by_lowercase = {each.casefold(): each for each in known}
    nearest = difflib.get_close_matches(str(name)[:200].casefold(), by_lowercase, n=1)
    return f" Did you mean {by_lowercase[nearest[0]]!r}?" if nearest else ""


def missing_extra(subject: str, extra: str) -> InputError:
    """The error for a feature, named by `subject`, whose optional dependencies are missing."""
    return InputError(f"{subject} needs the {extra!r} extra: pip install 'paceline[{extra}]'")


def require_extra(subject: str, extra: str, module: str) -> None:
    """Raise `missing_extra` unless `module` is installed. The module is not imported."""
    if importlib.util.find_spec(module) is None:
        raise missing_extra(subject, extra)


_SHORT_REPR = reprlib.Repr()
_SHORT_REPR.maxstring = 100
_SHORT_REPR.maxother = 100
_SHORT_REPR.maxlevel = 3


def short_repr(value: object) -> str:
    """The `repr` of `value`, cut to a length that fits in a message."""
    return _SHORT_REPR.repr(value)
