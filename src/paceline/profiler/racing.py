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

from paceline.base.errors import CommandError, InputError, brief
from paceline.base.text import printable
from paceline.profiler.ratios import ratio_interval
from paceline.settings.values import boolean, count, optional, parse
from paceline.timing.processes import end_descendants
from paceline.timing.sections import duration

_MAX_ROUNDS, _SHOWN_BYTES = 10_000, 8000
_LEAST_ROUNDS, _MOST_ROUNDS, _PATIENCE_S = 10, 40, 60
Command = str | Sequence[str]


@dataclass(frozen=True, repr=False)
class Race:
    """`print` it for the verdict; `to_dict` gives what `--json` prints."""

    a: str
    b: str
    ratio: float
    """B's time over A's."""
    low: float
    high: float
    """The ends of the ratio's 95% interval."""
    a_s: list[float]
    b_s: list[float]

    @property
    def faster(self) -> str | None:
        """`"A"` or `"B"`, or None if there is no clear difference."""
        return "A" if self.low > 1 else "B" if self.high < 1 else None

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
        b: The same.
        rounds: How many times to run each, at least 2. By default 10, and then up to 40 for as long
            as the race has taken under a minute.
        progress: Whether to show each round on standard error.
    """
    commands = {"A": _checked("A", a), "B": _checked("B", b)}
    rounds = parse("rounds", optional(count(2, _MAX_ROUNDS)), rounds)
    progress = parse("progress", boolean, progress)
    times: dict[str, list[float]] = {"A": [], "B": []}
    for number in range(rounds or _MOST_ROUNDS):
        # Stopping on the result, and not on the time, would spoil the interval.
        spent_s = sum(map(sum, times.values()))
        if rounds is None and number >= _LEAST_ROUNDS and spent_s >= _PATIENCE_S:
            break
        for side in "BA" if number % 2 else "AB":
            times[side].append(_run(side, commands[side]))
        if progress:
            latest = ", ".join(f"{side} {duration(each[-1])}" for side, each in times.items())
            of = f" of {rounds}" if rounds else ""
            print(f"Round {number + 1}{of}: {latest}", file=sys.stderr, flush=True)
    interval = ratio_interval(times["A"], times["B"])
    return Race(_text(commands["A"]), _text(commands["B"]), *interval, times["A"], times["B"])


def _checked(side: str, command: Any) -> Command:
    words = [command] if isinstance(command, str) else command
    is_text = isinstance(words, list | tuple) and all(
        isinstance(w, str | os.PathLike) for w in words
    )
    if not is_text or not "".join(map(str, words)).strip() or "\0" in "".join(map(str, words)):
        raise InputError(
            f'{side} must be a command, such as "python train.py": got {brief(command)}.'
        )
    return command if isinstance(command, str) else [str(word) for word in words]


def _text(command: Command) -> str:
    return command if isinstance(command, str) else shlex.join(command)


def _run(side: str, command: Command) -> float:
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
        if not code:
            return seconds
        output.seek(max(0, output.seek(0, os.SEEK_END) - _SHOWN_BYTES))
        said = output.read().decode(errors="replace").replace("\r\n", "\n").rstrip()
    how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
    raise CommandError(
        f"The race stopped: {side} {how}.\n  {_text(command)}\n"
        + (f"Its output ended with:\n{said}" if said else "It printed nothing.")
    )
