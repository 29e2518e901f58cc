"""The `paceline` command: run a sub-command, and turn its errors into messages and exit codes."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cyclopts import CycloptsError, UnknownOptionError, UnusedCliTokensError

from paceline.base.errors import InputError, PacelineError
from paceline.cli import flags, profile
from paceline.cli.commands import TAKE_SETTINGS, application
from paceline.cli.output import complain

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. An error in the user's own code is left to rise."""
    tokens = list(sys.argv[1:] if arguments is None else arguments)
    is_profile = tokens[:1] == ["profile"]
    tokens = profile.fence_program(tokens) if is_profile else flags.join_booleans(tokens)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            is_help = bool({"--help", "-h"} & set(tokens))
            app = application(not is_help and any(n in tokens[:1] for n in TAKE_SETTINGS))
            command, bound, _ = app.parse_args(tokens, print_error=False, exit_on_error=False)
            command(*bound.args, **bound.kwargs)
            if is_help and tokens[0] == "train":
                print(flags.settings_help(), end="")
            sys.stdout.flush()
    except UnknownOptionError as error:
        flag = error.token.keyword or error.token.value
        meant = flags.better_flag(flag)
        complain(
            f"Error: Unknown option: {flag}. Did you mean {meant}?" if meant else f"Error: {error}"
        )
        return BAD_INPUT
    except (CycloptsError, PacelineError) as error:
        if tokens[:1] == ["race"] and isinstance(error, UnusedCliTokensError):
            error.add_note('Put each command in quotes: paceline race "python a.py" "python b.py"')
        complain(f"Error: {error}", *getattr(error, "__notes__", ()))
        return BAD_INPUT if isinstance(error, CycloptsError | InputError) else FAILED
    except KeyboardInterrupt as interrupt:
        complain("Interrupted.", *getattr(interrupt, "__notes__", ()))
        return INTERRUPTED
    except BrokenPipeError as error:
        if not _reader_has_left(error):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the exit flushes again.
        return FAILED
    return 0


def _reader_has_left(error: BrokenPipeError) -> bool:
    """Whether the pipe is our own output, as in `paceline report | head`, and no simulator's."""
    frame = error.__traceback__
    while frame is not None and frame.tb_next is not None:
        frame = frame.tb_next
    return frame is not None and frame.tb_frame.f_globals["__name__"].startswith("paceline.cli")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    complain(f"Warning: {message}")
