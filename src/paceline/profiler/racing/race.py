"""Time two commands against each other."""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from time import perf_counter
from typing import Any

from paceline.base.display import print_or_drop
from paceline.base.errors import CommandError, InputError, short_repr
from paceline.base.processes.table import end_descendants
from paceline.base.text import printable
from paceline.profiler.racing.ratios import ratio_interval
from paceline.settings.values import boolean, count, optional, parse
from paceline.timing.display.sections import duration

Command = str | Sequence[str]

_MAX_ROUNDS = 10_000
_SHOWN_OUTPUT_BYTES = 8000

# Unless the rounds are given, a race goes on past the minimum for as long as it has time left.
_DEFAULT_MIN_ROUNDS = 10
_DEFAULT_MAX_ROUNDS = 40
_DEFAULT_TIME_S = 60


@dataclass(frozen=True, repr=False)
class Race:
    """The result of a race. `print` it for the verdict; `to_dict` gives what `--json` prints."""

    a: str
    b: str
    ratio: float
    """B's time over A's."""
    low: float
    """The lower end of the ratio's 95% interval."""
    high: float
    """The upper end of that interval."""
    a_s: list[float]
    """A's wall time in each round, in seconds."""
    b_s: list[float]
    """B's wall time in each round, in seconds."""

    @property
    def faster(self) -> str | None:
        """`"A"` or `"B"`, or None if there is no clear difference."""
        if self.low > 1:
            return "A"
        if self.high < 1:
            return "B"
        return None

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "faster": self.faster, "rounds": len(self.a_s)}

    def __repr__(self) -> str:
        lines = [
            f"{side}  median {duration(statistics.median(times)):>8}  {printable(command)}"
            for side, times, command in (("A", self.a_s, self.a), ("B", self.b_s, self.b))
        ]
        interval = f"95% interval {self.low:.3g} to {self.high:.3g}, {len(self.a_s)} rounds"
        lines.append(f"B takes {self.ratio:.3g} times A's time ({interval}).")
        if self.faster is None:
            lines.append(
                "There is no clear difference. More rounds would narrow the interval, and in "
                "longer runs start-up would hide less."
            )
        else:
            lines.append(f"{self.faster} is {max(self.ratio, 1 / self.ratio):.3g} times as fast.")
        return "\n".join(lines)


def race(a: Command, b: Command, *, rounds: int | None = None, progress: bool = True) -> Race:
    """Run two commands in alternating order, and compare their wall times.

    Args:
        a: A line for the shell, or a list of arguments. It gets no input, and its output is shown
            only if it fails, which ends the race.
        b: The command to race against it, in either form.
        rounds: How many times to run each, at least 2. By default 10, and then up to 40 for as long
            as the race has taken under a minute.
        progress: Whether to show each round on standard error.
    """
    commands = {"A": _checked_command("A", a), "B": _checked_command("B", b)}
    rounds = parse("rounds", optional(count(2, _MAX_ROUNDS)), rounds)
    progress = parse("progress", boolean, progress)
    times: dict[str, list[float]] = {"A": [], "B": []}
    for number in range(rounds or _DEFAULT_MAX_ROUNDS):
        # Only the time decides when to stop. Stopping once the result is clear would bias it.
        spent_s = sum(map(sum, times.values()))
        if rounds is None and number >= _DEFAULT_MIN_ROUNDS and spent_s >= _DEFAULT_TIME_S:
            break
        for side in "BA" if number % 2 else "AB":
            times[side].append(_time_command(side, commands[side]))
        if progress:
            latest = ", ".join(f"{side} {duration(each[-1])}" for side, each in times.items())
            out_of = f" of {rounds}" if rounds else ""
            print_or_drop(f"Round {number + 1}{out_of}: {latest}", sys.stderr)
    ratio, low, high = ratio_interval(times["A"], times["B"])
    return Race(
        _as_text(commands["A"]), _as_text(commands["B"]), ratio, low, high, times["A"], times["B"]
    )


def _checked_command(side: str, command: Any) -> Command:
    words = [command] if isinstance(command, str) else command
    is_text = isinstance(words, list | tuple) and all(
        isinstance(word, str | os.PathLike) for word in words
    )
    text = "".join(map(str, words)) if is_text else ""
    if not text.strip() or "\0" in text:
        raise InputError(
            f'{side} must be a command, such as "python train.py": got {short_repr(command)}.'
        )
    return command if isinstance(command, str) else [str(word) for word in words]


def _as_text(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def _time_command(side: str, command: Command) -> float:
    """Run a command and return its wall time. If it fails, raise an error that shows its output."""
    with tempfile.TemporaryFile() as output:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        start = perf_counter()
        try:
            process = subprocess.Popen(command, shell=isinstance(command, str), **streams)
        except OSError as error:
            raise CommandError(f"{side} cannot be started: {error}.") from None
        try:
            code = process.wait()
        except BaseException:
            end_descendants(process.pid, force=False)
            process.terminate()
            process.wait()
            raise
        seconds = perf_counter() - start
        if code == 0:
            return seconds
        size = output.seek(0, os.SEEK_END)
        output.seek(max(0, size - _SHOWN_OUTPUT_BYTES))
        tail = output.read().decode(errors="replace").replace("\r\n", "\n").rstrip()
    failure = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
    evidence = f"Its output ended with:\n{tail}" if tail else "It printed nothing."
    raise CommandError(f"The race stopped: {side} {failure}.\n  {_as_text(command)}\n{evidence}")
