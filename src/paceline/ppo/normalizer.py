"""Running means and variances, for observations and for returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

CLIP = 10.0
_EPSILON = 1e-8


@dataclass(frozen=True, eq=False)
class Moments:
    """The mean and the variance of `count` rows, in float64. With no rows, 0 and 1."""

    mean: NDArray[np.float64]
    variance: NDArray[np.float64]
    count: int

    @classmethod
    def empty(cls, size: int) -> "Moments":
        return cls(np.zeros(size), np.ones(size), 0)

    @property
    def std(self) -> NDArray[np.float64]:
        """Never 0, so that a constant feature is safe."""
        return np.sqrt(self.variance + _EPSILON)

    def including(self, rows: NDArray[Any]) -> "Moments":
        """The moments with `rows` [n, size] added, by Chan's formula for pooling two samples."""
        if not len(rows):
            return self
        count = self.count + len(rows)
        share = len(rows) / count
        shift = rows.mean(axis=0, dtype=np.float64) - self.mean
        within = (1 - share) * self.variance + share * rows.var(axis=0, dtype=np.float64)
        return Moments(self.mean + share * shift, within + share * (1 - share) * shift**2, count)
