"""The `paceline` command: its sub-commands, and how errors end it."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter, UnknownOptionError

from paceline.base.errors import InputError, PacelineError
from paceline.base.version import __version__
from paceline.cli import bench, compare, evaluate, flags, profile, race, report, train, watch
from paceline.cli.helptext import print_panel
from paceline.cli.output import complain

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

app = App(
    name="paceline",
    help="Reinforcement learning at the pace of your environment.",
    version=__version__,
    help_format="plaintext",
    help_formatter=print_panel,
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)
app.command(train.train, name="train", sort_key=0)
app.command(evaluate.evaluate, name="eval", sort_key=1)
app.command(profile.profile, name="profile", sort_key=2)
app.command(report.report, name="report", sort_key=3)
app.command(compare.compare, name="compare", sort_key=4)
app.command(race.race, name="race", sort_key=5)
app.command(watch.watch, name="watch", sort_key=6)
app.command(bench.bench, name="bench", sort_key=7)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. An error in the user's own code is left to rise."""
    tokens = list(sys.argv[1:] if arguments is None else arguments)
    is_profile = tokens[:1] == ["profile"]
    tokens = profile.fence_program(tokens) if is_profile else flags.join_booleans(tokens)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command, bound, _ = app.parse_args(tokens, print_error=False, exit_on_error=False)
            command(*bound.args, **bound.kwargs)
            sys.stdout.flush()
    except UnknownOptionError as error:
        flag = error.token.keyword or error.token.value
        meant = flags.better_flag(flag)
        complain(
            f"Error: Unknown option: {flag}. Did you mean {meant}?" if meant else f"Error: {error}"
        )
        return BAD_INPUT
    except (CycloptsError, PacelineError) as error:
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
