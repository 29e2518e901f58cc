"""Read ML-Agents' `timers.json`, a tree of timers, as spans."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from paceline.base.errors import InputError, short_repr
from paceline.timing.account import Account
from paceline.timing.data.lane import MAX_SPAN_NAMES, Lane
from paceline.timing.data.stats import Count, Seconds, Stats
from paceline.timing.spans import MAX_NAME_LENGTH

_MAX_DEPTH = 100

_TimerPath = tuple[str, ...]
"""The names of a timer's ancestors, outermost first, followed by its own name."""


class Timer(msgspec.Struct):
    """One timer, as ML-Agents writes it."""

    total: Seconds
    count: Count
    children: dict[str, "Timer"] | None = None
    is_parallel: bool = False


class _Node(NamedTuple):
    path: _TimerPath
    timer: Timer
    is_parallel: bool
    """Whether this timer or one of its ancestors ran in parallel workers."""


def timers_account(root: Timer, label: str) -> Account:
    """Make an account with a span for each timer. `label` names the file in error messages."""
    nodes = _checked_nodes(root, label)
    names = _unique_names([node.path for node in nodes])
    main = Lane("main", {"other": Stats(root.total, 1)})
    workers = Lane("workers")
    account = Account(lanes=[main])
    for path, timer, is_parallel in nodes:
        lane = workers if is_parallel else main
        lane.span(names[path]).merge(Stats(timer.total, timer.count))
        if len(path) > 1:
            account.parents[names[path]] = names[path[:-1]]
    if workers.spans:
        account.lanes.append(workers)
        roots = [name for name in workers.spans if account.parents.get(name) not in workers.spans]
        account.notes.append(
            f"The time in and under {', '.join(roots)} is that of parallel workers together, and "
            "may exceed its parent's."
        )
    return account


def _checked_nodes(root: Timer, label: str) -> list[_Node]:
    """List the timers below the root, parents first. A tree that is too large is refused."""
    nodes = []
    for node in _descendants(_Node((), root, is_parallel=False)):
        nodes.append(node)
        if len(nodes) > MAX_SPAN_NAMES or len(node.path) > _MAX_DEPTH:
            raise InputError(
                f"{label} is beyond the limit of {MAX_SPAN_NAMES:,} timers, {_MAX_DEPTH} deep."
            )
        name = node.path[-1]
        if len(name) > MAX_NAME_LENGTH:
            raise InputError(
                f"{label} has a name of over {MAX_NAME_LENGTH} characters: {short_repr(name)}."
            )
    return nodes


def _descendants(parent: _Node) -> Iterator[_Node]:
    for name, timer in (parent.timer.children or {}).items():
        node = _Node((*parent.path, name), timer, parent.is_parallel or timer.is_parallel)
        yield node
        yield from _descendants(node)


def _unique_names(paths: list[_TimerPath]) -> dict[_TimerPath, str]:
    """Name each timer by the shortest end of its path that no other has, as in `parent/child`."""
    suffix_counts = Counter(path[start:] for path in paths for start in range(len(path)))
    names = {}
    for path in paths:
        suffixes = (path[-length:] for length in range(1, len(path)))
        shortest = next((suffix for suffix in suffixes if suffix_counts[suffix] == 1), path)
        names[path] = "/".join(shortest)
    return names
