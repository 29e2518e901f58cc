"""`paceline profile`"""

from typing import Annotated, Any

from cyclopts import Parameter

from paceline.base.errors import InputError
from paceline.base.text import printable
from paceline.cli.flags import PathText
from paceline.cli.output import show_json, show_summary, stdout_kept_clean
from paceline.settings.values import optional, parse, real

_FLAGS_WITH_VALUES = (
    "--out",
    "--seconds",
    "--env",
    "--env-kwargs",
    "--max-episode-steps",
    "--wrappers",
)
_SECONDS_FOR_AN_ENV = 5.0
_PROGRAM_MARK = "\0"
"""A prefix that keeps cyclopts from reading an argument as a flag. No real argument holds one."""


def profile(
    *program: Annotated[PathText, Parameter(name="SCRIPT")],
    out: PathText | None = None,
    seconds: str | None = None,
    env: PathText | None = None,
    env_kwargs: str | None = None,
    max_episode_steps: str | None = None,
    wrappers: str | None = None,
    json: bool = False,
) -> None:
    """Run any Python program unchanged, or an environment alone, and show where its time went.

    Put this command's own flags before the script.

    Example: paceline profile --seconds 30 train.py --lr 3e-4

    Args:
        program: A script, or -m and a module, followed by that program's arguments.
        out: The folder for the profile. Default: a new one under runs/.
        seconds: Stop the program this many seconds after its first environment step. With --env,
            the default is 5.
        env: In place of a program, step this environment under random legal actions. Name it as
            for train.
        env_kwargs: With --env, keyword arguments for making it.
        max_episode_steps: With --env, truncate each episode after this many steps.
        wrappers: With --env, wrappers to apply to it, as for train.
        json: With --env, print the report as one JSON object.
    """
    limit = parse("seconds", optional(real(0, above=True)), seconds)
    arguments = [unmarked(str(each)) for each in program]
    given = {"env_kwargs": env_kwargs, "max_episode_steps": max_episode_steps, "wrappers": wrappers}
    settings = {name: value for name, value in given.items() if value is not None}
    if env is not None and arguments:
        raise InputError("Give either --env or a script. A script's own flags go after its name.")
    if env is not None:
        _profile_env(str(env), settings, out, limit or _SECONDS_FOR_AN_ENV, json)
        return
    if settings or json:
        raise InputError(
            "--env-kwargs, --max-episode-steps, --wrappers and --json go with --env. For a "
            "script's profile as JSON, run: paceline report FOLDER --json"
        )
    from paceline.profiler.launch import launch

    launch(arguments, out, limit)


def _profile_env(
    env: str, given: dict[str, Any], out: PathText | None, seconds: float, is_json: bool
) -> None:
    from paceline.envs.make import EnvSource
    from paceline.profiler.env_alone import profile_env
    from paceline.report import report
    from paceline.settings.common import Settings
    from paceline.settings.fields import parse_fields
    from paceline.settings.recipes import frame_defaults

    settings = Settings(**parse_fields(Settings, frame_defaults(env) | given))
    with stdout_kept_clean(is_json):
        folder = profile_env(EnvSource.of(env, settings), out, seconds)
    result = report(folder.home)
    if is_json:
        show_json({"out": str(folder.path), **result.to_dict()})
    else:
        show_summary(f"{result}\n\nSaved in {printable(str(folder.path))}")


def mark_program_arguments(tokens: list[str]) -> list[str]:
    """Put `_PROGRAM_MARK` before the script and before each argument that follows it."""
    start = 1
    while start < len(tokens) and _is_own_flag(tokens[start]):
        start += 2 if tokens[start] in _FLAGS_WITH_VALUES else 1
    program = tokens[start:]
    if program[:1] == ["--"]:
        program = program[1:]
    return [*tokens[:start], *(_PROGRAM_MARK + argument for argument in program)]


def unmarked(argument: str) -> str:
    return argument.removeprefix(_PROGRAM_MARK)


def _is_own_flag(token: str) -> bool:
    return token.startswith("-") and token not in ("-m", "--")
