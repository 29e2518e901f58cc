"""Running means and variances, by which observations and rewards are normalised.

As in SB3's `VecNormalize`, with the running mean μ and variance σ² of the observations, and the
running variance σ_G² of the discounted return:

    observation  →  clip((observation - μ) / sqrt(σ² + ε), -clip_obs, clip_obs)
    reward       →  clip(reward / sqrt(σ_G² + ε), -reward_limit, reward_limit)

Engstrom et al. (2020), "Implementation matters in deep policy gradients", study both.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

EPSILON = 1e-8
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Moments:
    """The mean and the variance of `count` samples, in float64. With no samples, 0 and 1."""

    mean: NDArray[np.float64]
    variance: NDArray[np.float64]
    count: int

    @classmethod
    def empty(cls, size: int) -> "Moments":
        return cls(np.zeros(size), np.ones(size), 0)

    @property
    def std(self) -> NDArray[np.float64]:
        """The standard deviation. It is never 0, even for a constant feature."""
        return np.sqrt(self.variance + EPSILON)

    def including(self, samples: NDArray[Any]) -> "Moments":
        """Return the moments after adding `samples`, of shape [n, size].

        Let the new samples have the mean m and the variance s², and be the share w of all. Then

            δ = m - μ
            μ  ←  μ + w δ
            σ² ←  (1 - w) σ² + w s² + w (1 - w) δ²

        This is the pairwise update of Chan, Golub and LeVeque (1979), "Updating formulae and a
        pairwise algorithm for computing sample variances".
        """
        if not len(samples):
            return self
        count = self.count + len(samples)
        share = len(samples) / count
        delta = samples.mean(axis=0, dtype=np.float64) - self.mean
        within = (1 - share) * self.variance + share * samples.var(axis=0, dtype=np.float64)
        between = share * (1 - share) * delta**2
        return Moments(self.mean + share * delta, within + between, count)


class Scaling(NamedTuple):
    """A normaliser in float32, which gives `clip((vector - shift) * scale, -limit, limit)`."""

    shift: NDArray[np.float32]
    scale: NDArray[np.float32]
    limit: float

    @classmethod
    def of(cls, moments: Moments | None, size: int, limit: float) -> "Scaling":
        """Without `moments`, the scaling leaves observations as they are."""
        if moments is None:
            return cls(np.zeros(size, np.float32), np.ones(size, np.float32), np.inf)
        scale = (1 / moments.std).astype(np.float32)
        return cls(moments.mean.astype(np.float32), scale, min(limit, _LARGEST_FLOAT))

    def as_array(self) -> NDArray[np.float32]:
        """The shift, the scale and the limit as three rows, for the kernels."""
        return np.array([self.shift, self.scale, np.full_like(self.shift, self.limit)])

    def apply(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        if self.limit == np.inf:  # There is no normaliser.
            return vectors
        scaled = (vectors - self.shift) * self.scale
        return np.minimum(np.maximum(scaled, -self.limit, out=scaled), self.limit, out=scaled)
