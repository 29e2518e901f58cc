"""Everything that training carries from one iteration to the next."""

import statistics
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from paceline.envs.transitions import Plan
from paceline.ppo.network import Architecture
from paceline.ppo.normalizer import Moments
from paceline.ppo.policy import Policy
from paceline.ppo.protocols import Adam
from paceline.ppo.streams import Purpose, stream
from paceline.settings.schema import Settings

_WINDOW = 100


@dataclass(frozen=True)
class Episodes:
    """How many episodes have finished, and the raw returns and lengths of the last 100."""

    count: int = 0
    returns: tuple[float, ...] = ()
    lengths: tuple[float, ...] = ()

    def including(self, returns: NDArray[np.float64], lengths: NDArray[np.float64]) -> "Episodes":
        return Episodes(
            self.count + len(returns),
            (*self.returns, *returns[-_WINDOW:].tolist())[-_WINDOW:],
            (*self.lengths, *lengths[-_WINDOW:].tolist())[-_WINDOW:],
        )

    @property
    def mean_return(self) -> float | None:
        return statistics.fmean(self.returns) if self.returns else None

    @property
    def mean_length(self) -> float | None:
        return statistics.fmean(self.lengths) if self.lengths else None


@dataclass(frozen=True, eq=False)
class TrainingState:
    """Never changed in place. Whatever stops an iteration, the state before it is whole."""

    policy: Policy
    adam: Adam | None = None
    return_moments: Moments | None = None
    """Of the discounted return, by whose deviation rewards are divided."""
    steps: int = 0
    iteration: int = 0
    episodes: Episodes = Episodes()

    @classmethod
    def initial(cls, plan: Plan, settings: Settings, seed: int) -> "TrainingState":
        architecture = Architecture.of(plan, settings)
        weights = architecture.initial_weights(settings, stream(seed, Purpose.WEIGHTS))
        normalizer = Moments.empty(plan.observations.size) if settings.normalize_obs else None
        return cls(Policy(plan, architecture, weights, normalizer))
