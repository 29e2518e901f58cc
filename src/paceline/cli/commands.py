"""The sub-commands as one cyclopts application, which also knows how a shell completes them."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from cyclopts import App, Parameter

from paceline.base.errors import InputError
from paceline.base.files import writing
from paceline.base.version import __version__
from paceline.cli import (
    bench,
    compare,
    evaluate,
    export,
    flags,
    profile,
    race,
    report,
    train,
    watch,
)
from paceline.cli.helptext import print_panel
from paceline.cli.output import complain
from paceline.settings.schema import FIELDS

TAKE_SETTINGS = ("train", "bench")


def install_completion(
    *, shell: Literal["bash", "zsh", "fish", "powershell"] | None = None
) -> None:
    """Have the Tab key complete commands, flags and paths.

    This writes a script in your home folder, and has your shell's start-up file load it.

    Example: paceline --install-completion --shell bash

    Args:
        shell: bash, zsh, fish or powershell. Default: the one that you are in.
    """
    from cyclopts.completion.detect import ShellDetectionError

    try:
        with writing(Path.home()):
            script = application(with_settings=True).install_completion(shell=shell)
    except ShellDetectionError:
        raise InputError("Name your shell: --shell bash, zsh, fish or powershell.") from None
    complain(f"Wrote {script}. Completion works from your next shell on.")


_COMMANDS: dict[str, Callable[..., None]] = {
    "train": train.train,
    "eval": evaluate.evaluate,
    "export": export.export,
    "profile": profile.profile,
    "report": report.report,
    "compare": compare.compare,
    "race": race.race,
    "watch": watch.watch,
    "bench": bench.bench,
    "--install-completion": install_completion,
}


def application(with_settings: bool) -> App:
    """The settings' flags would take cyclopts a third of the time that `--help` is allowed."""
    app = App(
        name="paceline",
        help="Reinforcement learning at the pace of your environment.\n\n"
        "Example: paceline train CartPole-v1",
        version=__version__,
        help_format="plaintext",
        help_formatter=print_panel,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
    )
    for number, (name, command) in enumerate(_COMMANDS.items()):
        if name in TAKE_SETTINGS:
            command = flags.with_settings(command, FIELDS if with_settings else ())
        app.command(command, name=name, sort_key=number)
    return app
