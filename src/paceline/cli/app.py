"""The `paceline` command: run a sub-command, and turn its errors into messages and exit codes."""

import os
import re
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cyclopts import CycloptsError, UnknownOptionError, UnusedCliTokensError

from paceline.algorithms.table import schema_of
from paceline.base.errors import InputError, PacelineError
from paceline.base.sb3_zips import refuse_sb3_zip
from paceline.cli import flags, profile
from paceline.cli.commands import COMMANDS_WITH_SETTINGS, application
from paceline.cli.output import print_to_stderr, replace_closed_streams

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130
_COLOUR_CODE = re.compile(r"\x1b\[\d*m")  # Gymnasium colours its warnings.
_WITH_ONE_INPUT = ("profile", "export")
"""The further arguments of these commands are a program's own, or a file to write."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. An error in the user's own code is not caught."""
    replace_closed_streams()
    tokens = list(sys.argv[1:] if arguments is None else arguments)
    command_name = tokens[0] if tokens else None
    if command_name == "profile":
        tokens = profile.mark_program_arguments(tokens)
    is_help = bool({"--help", "-h"} & set(tokens))
    schemas = []
    if command_name in COMMANDS_WITH_SETTINGS and not is_help:
        schemas = flags.schemas_for(COMMANDS_WITH_SETTINGS[command_name], tokens)
        tokens = flags.join_booleans(tokens, schemas)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            settings_help = ""
            if is_help and command_name == "train":
                settings_help = flags.settings_help(schema_of(flags.algorithm_in(tokens)))
            app = application(schemas, command_name)
            command, bound, _ = app.parse_args(tokens, print_error=False, exit_on_error=False)
            if command_name != "convert":
                _refuse_sb3_zips(bound.args[:1] if command_name in _WITH_ONE_INPUT else bound.args)
            command(*bound.args, **bound.kwargs)
            if settings_help:
                print(settings_help, end="")
            sys.stdout.flush()
    except UnknownOptionError as error:
        flag = error.token.keyword or error.token.value
        suggestion = flags.better_flag(flag)
        if suggestion:
            print_to_stderr(f"Error: Unknown option: {flag}. Did you mean {suggestion}?")
        else:
            print_to_stderr(f"Error: {error}")
        return EXIT_BAD_INPUT
    except (CycloptsError, PacelineError) as error:
        if command_name == "race" and isinstance(error, UnusedCliTokensError):
            error.add_note('Put each command in quotes: paceline race "python a.py" "python b.py"')
        print_to_stderr(f"Error: {error}", *getattr(error, "__notes__", ()))
        return EXIT_BAD_INPUT if isinstance(error, CycloptsError | InputError) else EXIT_FAILED
    except KeyboardInterrupt as interrupt:
        print_to_stderr("Interrupted.", *getattr(interrupt, "__notes__", ()))
        return EXIT_INTERRUPTED
    except MemoryError as error:
        if not _raising_module(error).startswith("paceline."):
            raise
        advice = "Lower n_envs, n_steps, buffer_size or the network's size, or allow more memory."
        print_to_stderr(f"Error: Out of memory. {error}", advice, *getattr(error, "__notes__", ()))
        return EXIT_FAILED
    except BrokenPipeError as error:
        # This is as in `paceline report | head`. A simulator's broken pipe keeps its traceback.
        if not _raising_module(error).startswith("paceline.cli"):
            raise
        # Python flushes standard output when it exits, which would raise the same error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILED
    return 0


def _refuse_sb3_zips(arguments: Sequence[object]) -> None:
    """Only files count. A name such as CartPole-v1 may well have a zip of that name beside it."""
    for argument in arguments:
        name = profile.unmarked(argument) if isinstance(argument, str) else ""
        if os.path.isfile(name):  # noqa: PTH113 - Unlike Path's, it raises for no name at all.
            refuse_sb3_zip(Path(name))


def _raising_module(error: BaseException) -> str:
    """The innermost module in an error's traceback. NumPy only allocates on its caller's behalf."""
    frames = traceback.walk_tb(error.__traceback__)
    modules: list[str] = [frame.f_globals.get("__name__", "") for frame, _ in frames]
    return next(name for name in reversed(modules) if not name.startswith("numpy"))


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print_to_stderr(f"Warning: {_COLOUR_CODE.sub('', str(message))}")
