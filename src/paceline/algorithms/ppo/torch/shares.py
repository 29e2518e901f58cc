"""Divide each minibatch of an epoch among the learners."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Share(NamedTuple):
    """One learner's part of a minibatch."""

    own: range
    """The positions of its samples in the epoch's order. There is always at least one."""
    weight: float
    """Its share of the minibatch's samples. It is 0 if `own` only stands in for an empty part."""


def shares_of(may_cut: NDArray[np.bool_], batch_size: int, rank: int, size: int) -> list[Share]:
    """Return what learner number `rank` of `size` takes of each minibatch.

    A part begins only where `may_cut` is set, so that an LSTM's sequence stays whole.
    """
    total = len(may_cut)
    starts = np.arange(0, total, batch_size)
    stops = np.minimum(starts + batch_size, total)
    cuts = np.union1d(np.flatnonzero(may_cut), [*starts, total])

    def boundary(number: int) -> list[int]:
        even = starts + (stops - starts) * number // size
        return cuts[np.searchsorted(cuts, even)].tolist()  # type: ignore[no-any-return]

    shares = []
    for start, stop, first, end in zip(
        starts.tolist(), stops.tolist(), boundary(rank), boundary(rank + 1), strict=True
    ):
        own = range(first, end) or range(start, start + 1)
        shares.append(Share(own, (end - first) / (stop - start)))
    return shares
