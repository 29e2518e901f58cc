"""`paceline profile`"""

from typing import Annotated

from cyclopts import Parameter

from paceline.cli.flags import PathText
from paceline.settings.values import optional, parse, real

_WITH_VALUES = ("--out", "--seconds")
_MARK = "\0"  # No argument can hold one. Behind it, cyclopts takes nothing for a flag of its own.


def profile(
    *program: Annotated[PathText, Parameter(name="SCRIPT")],
    out: PathText | None = None,
    seconds: str | None = None,
) -> None:
    """Run any Python program as it is, and show where its time went.

    Example: paceline profile --seconds 30 train.py --lr 3e-4

    Args:
        program: A script, or -m and a module, and then its own arguments.
        out: The folder for the profile. Default: a new one under runs/.
        seconds: Stop the program after this many seconds of stepping.
    """
    from paceline.profiler.launch import launch

    limit = parse("seconds", optional(real(0, above=True)), seconds)
    launch([str(each).removeprefix(_MARK) for each in program], out, limit)


def fence_program(tokens: list[str]) -> list[str]:
    """Mark everything from the script on as the program's."""
    start = 1
    while (
        start < len(tokens) and tokens[start].startswith("-") and tokens[start] not in ("-m", "--")
    ):
        start += 2 if tokens[start] in _WITH_VALUES else 1
    program = tokens[start + (tokens[start : start + 1] == ["--"]) :]
    return [*tokens[:start], *(_MARK + each for each in program)]
