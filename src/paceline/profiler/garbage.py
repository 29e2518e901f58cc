"""Keep the watching thread from starting a garbage collection, or disturbing the heap."""

import gc
import itertools
import operator
from collections import deque

_NEVER, _LARGE_BUFFER = 2**31 - 1, 500
_threshold = 0


def put_off_collections() -> None:
    """A collection would run the program's finalisers in our thread, and under our locks. Python
    3.11 can even start one as it reads other threads' frames, and deadlock (CPython's gh-106883).

    This is no context manager, since entering and leaving one allocates, and may start one.
    """
    global _threshold
    if (own := gc.get_threshold()[0]) != _NEVER:
        _threshold = own
        gc.set_threshold(_NEVER)


def allow_collections() -> None:
    if gc.get_threshold()[0] == _NEVER:  # Otherwise the program has set its own meanwhile.
        gc.set_threshold(_threshold)


def is_filling_buffer() -> bool:
    """Whether a large deque has a size that it has yet to reach."""
    # All in C. If the program ran meanwhile, it could not finish a tuple that we also hold.
    every = itertools.chain.from_iterable(map(operator.call, [gc.get_objects]))
    objects, again = itertools.tee(every)
    are_deques = map(operator.is_, map(type, again), itertools.repeat(deque))
    deques = list(itertools.compress(objects, are_deques))
    return any(_LARGE_BUFFER <= len(each) < (each.maxlen or 0) for each in deques)
