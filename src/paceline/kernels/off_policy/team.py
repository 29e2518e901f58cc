"""One thread or two, which work through a run of updates together.

Each stage of an update has two parts: the two halves of the minibatch or of the weights, or the two
critics. Two threads take a part each, and meet between stages. One thread does both parts in turn,
so the results are the same. See `pairing` for how the threads wait.
"""

from typing import Any, NamedTuple

from paceline.kernels.jit import helper
from paceline.kernels.pairing import FIRST, START, STOP, barrier


class ThreadTeam(NamedTuple):
    signals: Any
    thread: int
    """The thread that holds this tuple: FIRST or SECOND."""
    is_paired: bool


@helper
def parts(team: ThreadTeam) -> range:
    """The parts, out of 0 and 1, that this thread does."""
    first = 0 if team.thread == FIRST else 1
    return range(first, first + 1 if team.is_paired else 2)


@helper
def half(part: int, count: int) -> range:
    """The first or the second half of `range(count)`."""
    return range((part * count + 1) // 2, ((part + 1) * count + 1) // 2)


@helper
def meet(team: ThreadTeam) -> None:
    if team.is_paired:
        barrier(team.signals, team.thread)


@helper
def next_update(team: ThreadTeam) -> int:
    """Return the number of the next update, counted from 1 over the run, or 0 if there is none.

    The first thread does the updates after `signals[START]`, up to `signals[STOP]`. The second
    waits here between the first's calls, until the pair is closed. Each update must end in `meet`.
    """
    signals = team.signals
    if team.thread == FIRST:
        if signals[START] >= signals[STOP]:
            return 0
        signals[START] += 1
    if team.is_paired and not barrier(signals, team.thread):
        return 0
    return int(signals[START])
