"""Keep the monitor's thread from starting a garbage collection, and let it search the heap."""

import gc
import itertools
import operator
from collections import deque

_UNREACHABLE_THRESHOLD = 2**31 - 1
_MIN_BUFFER_LENGTH = 500

_programs_threshold = 0


def postpone_collections() -> None:
    """Let no garbage collection start until `allow_collections` is called.

    A collection would run the program's finalisers in the monitor's thread, and under its locks.
    Python 3.11 can even start one as it reads other threads' frames, and deadlock (CPython's
    gh-106883).

    This is not a context manager, because entering one allocates, which may start a collection.
    """
    global _programs_threshold
    threshold = gc.get_threshold()[0]
    if threshold != _UNREACHABLE_THRESHOLD:
        _programs_threshold = threshold
        gc.set_threshold(_UNREACHABLE_THRESHOLD)


def allow_collections() -> None:
    """Restore the program's threshold, unless the program has set a new one meanwhile."""
    if gc.get_threshold()[0] == _UNREACHABLE_THRESHOLD:
        gc.set_threshold(_programs_threshold)


def is_filling_buffer() -> bool:
    """Whether some long deque, such as a replay buffer, has yet to reach its `maxlen`."""
    # The heap is listed and filtered inside one call of `list`, with no Python code, so no other
    # thread runs meanwhile. A thread that was building a tuple would fail if we also held that.
    all_objects = itertools.chain.from_iterable(map(operator.call, [gc.get_objects]))
    objects, same_objects = itertools.tee(all_objects)
    is_deque = map(operator.is_, map(type, same_objects), itertools.repeat(deque))
    deques = list(itertools.compress(objects, is_deque))
    return any(_MIN_BUFFER_LENGTH <= len(each) < (each.maxlen or 0) for each in deques)
