"""Assemble the sub-commands into one cyclopts application, and install shell completion."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from cyclopts import App, Parameter

from paceline.algorithms.table import all_schemas
from paceline.base.errors import InputError
from paceline.base.files import reporting_write_errors
from paceline.base.version import __version__
from paceline.cli import (
    bench,
    compare,
    convert,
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
from paceline.cli.output import print_to_stderr
from paceline.settings.schema import Schema

COMMANDS_WITH_SETTINGS: dict[str, Callable[..., None]] = {
    "train": train.train,
    "bench": bench.bench,
}


def install_completion(
    *, shell: Literal["bash", "zsh", "fish", "powershell"] | None = None
) -> None:
    """Set up Tab completion of commands, flags and paths in your shell.

    This writes a script in your home folder, and makes your shell's start-up file load it.

    Example: paceline --install-completion --shell bash

    Args:
        shell: bash, zsh, fish or powershell. Default: the shell that you are using.
    """
    from cyclopts.completion.detect import ShellDetectionError

    try:
        with reporting_write_errors(Path.home()):
            script = application().install_completion(shell=shell)
    except ShellDetectionError:
        raise InputError("Name your shell: --shell bash, zsh, fish or powershell.") from None
    print_to_stderr(f"Wrote {script}. Completion works from your next shell on.")


_COMMANDS: dict[str, Callable[..., None]] = {
    "train": train.train,
    "eval": evaluate.evaluate,
    "export": export.export,
    "convert": convert.convert,
    "profile": profile.profile,
    "report": report.report,
    "compare": compare.compare,
    "race": race.race,
    "watch": watch.watch,
    "bench": bench.bench,
    "--install-completion": install_completion,
}


def application(schemas: Sequence[Schema] | None = None, command_name: str | None = None) -> App:
    """Build the application.

    Args:
        schemas: Add a flag for each of their settings, and by default for every algorithm's. That
            is slow enough to notice, so a command passes only those that it needs.
        command_name: If this names a command, the others are left out, which saves time too.
    """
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
        if command_name in _COMMANDS and name != command_name:
            continue
        if name in COMMANDS_WITH_SETTINGS:
            command = flags.with_settings(command, all_schemas() if schemas is None else schemas)
        app.command(command, name=name, sort_key=number)
    return app
