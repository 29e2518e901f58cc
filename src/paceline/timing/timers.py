"""Read ML-Agents' `timers.json`, a tree of timers, as spans."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from paceline.base.errors import InputError, brief
from paceline.timing.account import MAX_SPAN_NAMES, Account, Lane
from paceline.timing.spans import MAX_NAME
from paceline.timing.stats import Count, Seconds, Stats

MAX_DEPTH = 100


class Timer(msgspec.Struct):
    total: Seconds
    count: Count
    children: dict[str, "Timer"] | None = None
    is_parallel: bool = False


class _Node(NamedTuple):
    path: tuple[str, ...]
    timer: Timer
    is_parallel: bool


def timers_account(root: Timer, label: str) -> Account:
    """A name that stands in several places gets as many of its parents' as tell them apart."""
    nodes = []
    for node in _walk(_Node((), root, False)):
        nodes.append(node)
        if len(nodes) > MAX_SPAN_NAMES or len(node.path) > MAX_DEPTH:
            raise InputError(
                f"{label} is beyond the limit of {MAX_SPAN_NAMES:,} timers, {MAX_DEPTH} deep."
            )
        if len(name := node.path[-1]) > MAX_NAME:
            raise InputError(f"{label} has a name of over {MAX_NAME} characters: {brief(name)}.")
    endings = Counter(path[start:] for path, *_ in nodes for start in range(len(path)))
    names = {}
    for path, *_ in nodes:
        unique = (path[-n:] for n in range(1, len(path)) if endings[path[-n:]] == 1)
        names[path] = "/".join(next(unique, path))
    main, workers = Lane("main", {"other": Stats(root.total, 1)}), Lane("workers")
    account = Account(lanes=[main])
    for path, timer, is_parallel in nodes:
        (workers if is_parallel else main).span(names[path]).merge(Stats(timer.total, timer.count))
        if len(path) > 1:
            account.parents[names[path]] = names[path[:-1]]
    if workers.spans:
        account.lanes.append(workers)
        tops = [each for each in workers.spans if account.parents.get(each) not in workers.spans]
        account.notes.append(
            f"The time in and under {', '.join(tops)} is that of parallel workers together, and "
            "may exceed its parent's."
        )
    return account


def _walk(parent: _Node) -> Iterator[_Node]:
    for name, timer in (parent.timer.children or {}).items():
        node = _Node((*parent.path, name), timer, parent.is_parallel or timer.is_parallel)
        yield node
        yield from _walk(node)
