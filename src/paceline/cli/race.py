"""`paceline race`"""

from typing import Any

from paceline.cli.output import show_result


def race(a: str, b: str, /, *, rounds: str | None = None, json: bool = False) -> None:
    """Time two commands several times in alternating order, and say which is faster.

    Example: paceline race "python train.py" "OMP_NUM_THREADS=1 python train.py"

    Args:
        a: A shell command, in quotes.
        b: The command to compare it with. The ratio is B's time divided by A's.
        rounds: How many times to run each. Default: 10, or up to 40 if they fit in a minute.
        json: Print the result as one JSON object.
    """
    from paceline.profiler.racing.race import race as race_commands

    options: dict[str, Any] = {"rounds": rounds}
    show_result(race_commands(a, b, **options), json)
