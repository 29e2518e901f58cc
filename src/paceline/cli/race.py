"""`paceline race`"""

from typing import Any

from paceline.cli.output import show_result


def race(a: str, b: str, /, *, rounds: str | None = None, json: bool = False) -> None:
    """Run two commands in alternating order, and say which is faster.

    Example: paceline race "python train.py" "OMP_NUM_THREADS=1 python train.py"

    Args:
        a: A command for the shell, in quotes.
        b: The command to race against it. The ratio is its time over that of A.
        rounds: How many times to run each. Default: 10, and up to 40 within a minute.
        json: Print one JSON object.
    """
    from paceline.profiler.racing import race as race_commands

    options: dict[str, Any] = {"rounds": rounds}
    show_result(race_commands(a, b, **options), json)
